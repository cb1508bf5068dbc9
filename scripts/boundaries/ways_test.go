package boundaries

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	kt "kern/lib/kerntest"
	"kern/scripts/boundaries/probe"
)

// A way runs the probe in a box, and returns whatever was printed. limits are flags of kern box.
type way func(s *stage, limits []string, args ...string) string

const givenDevices = "/given"

func (s *stage) volumes() []string {
	shared := s.Path(sharedDir)
	volumes := []string{shared + ":" + shared + ":ro"}
	if unix.MountSetattr(-1, "", 0, &unix.MountAttr{}) != unix.ENOSYS { // on Linux 5.11 kern refuses a volume with mounts below it
		volumes = append(volumes, "/dev:"+givenDevices+":ro")
	}
	return volumes
}

func (s *stage) volumeFlags() (flags []string) {
	for _, volume := range s.volumes() {
		flags = append(flags, "-v", volume)
	}
	return flags
}

func (s *stage) newName() string {
	*s.serial++
	return fmt.Sprint("box", *s.serial)
}

func (s *stage) timedBox(flags []string, args []string) (output string) {
	if !slices.Contains(flags, "--rootfs") {
		flags = append(flags, "--image", "probe")
	}
	result := s.asCaller(slices.Concat([]string{"env", "KERN_TIMING=1", "kern", "box", "-i"}, s.volumeFlags(), flags, []string{"--"}, inBox(args...))...)
	if result.Code == 125 {
		s.t.Fatal(tail(result.Stdout))
	}
	return result.Stdout
}

func boxWith(flags ...string) way {
	return func(s *stage, limits []string, args ...string) string {
		return s.timedBox(slices.Concat(flags, limits), args)
	}
}

// What KERN_TIMING shows of a repeated start.
const lentPhase, sparePhase = "from a lender", "join the spare"

func coldBox(s *stage, limits []string, args ...string) string {
	kt.Must(s.t, os.RemoveAll(s.Path(stateDir+"/lender")))
	output := s.timedBox(limits, args)
	if strings.Contains(output, lentPhase) || strings.Contains(output, sparePhase) {
		s.t.Fatal("the start was not cold")
	}
	return output
}

func repeatedBox(phase string) way {
	return func(s *stage, limits []string, args ...string) (output string) {
		kt.Eventually(s.t, "a start shows "+phase, func() bool {
			// A start makes a lender and a holder if this file says that another was within a second.
			kt.Must(s.t, os.RemoveAll(s.Path(stateDir+"/lender")))
			kt.Must(s.t, os.Chtimes(s.WriteFile(stateDir+"/lender", "", 0o600), time.Time{}, time.Now().Add(900*time.Millisecond)))
			if phase == sparePhase {
				s.timedBox(nil, []string{"start"})
			}
			output = s.timedBox(limits, args)
			return strings.Contains(output, phase) || !s.hasRange // others have no helpers
		})
		return output
	}
}

func denylistBox(s *stage, limits []string, args ...string) string {
	s.Env = append(s.Env, "KERN_SECCOMP=denylist")
	return boxWith()(s, limits, args...)
}

// detach starts a box that only waits, until the subtest ends.
func (s *stage) detach(name string, flags ...string) {
	s.asCaller(slices.Concat([]string{"kern", "box", name, "-d", "--image", "probe"}, s.volumeFlags(), flags, []string{"--"}, inBox("wait"))...).Exits(0)
}

func execWith(flags ...string) way {
	return func(s *stage, limits []string, args ...string) string {
		name := s.newName()
		s.detach(name, limits...)
		defer s.Kern("rm", "-f", name)
		return s.asCaller(slices.Concat([]string{"kern", "exec", name}, flags, []string{"--"}, inBox(args...))...).Stdout
	}
}

func healthProbe(s *stage, limits []string, args ...string) string {
	name := s.newName()
	command := slices.Concat([]string{"CMD"}, inBox("into", "/out/"+name), args)
	s.detach(name, append(limits, "-v", "./out:/out", "--health-cmd", encode(command), "--health-interval", "50ms", "--health-retries", "1")...)
	defer s.Kern("rm", "-f", name)
	kt.Eventually(s.t, "the health probe has ended", func() bool {
		return s.Kern("inspect", "-f", "{{.State.Status}} {{.State.Health.Status}}", name).Exits(0).Stdout != "running starting\n"
	})
	output, err := os.ReadFile(s.Path("out/" + name))
	kt.Must(s.t, err)
	return string(output)
}

func buildStep(s *stage, _ []string, args ...string) string {
	s.WriteFile("Dockerfile", "FROM probe\nRUN --mount=target="+s.Path(sharedDir)+" "+encode(inBox(args...)), 0o644)
	return s.asCaller("kern", "build", "--no-cache", "--progress", "plain", "-f", "Dockerfile", sharedDir).Stdout
}

func composeService(s *stage, _ []string, args ...string) string {
	service := map[string]any{"image": "probe", "command": inBox(args...), "volumes": s.volumes()}
	s.WriteFile("stack/compose.yaml", encode(map[string]any{"services": map[string]any{"probe": service}}), 0o644)
	defer s.Kern("compose", "-f", "stack/compose.yaml", "down")
	return s.asCaller("kern", "compose", "-f", "stack/compose.yaml", "up", "--exit-code-from", "probe").Stdout
}

// mcpCell uses the host's programs, since a cell needs a shell.
func mcpCell(s *stage, limits []string, args ...string) string {
	if i := slices.Index(limits, "--memory"); i >= 0 {
		s.Env = append(s.Env, "KERN_MCP_MEMORY_MB="+strings.TrimSuffix(limits[i+1], "m"))
	}
	return s.tools(cell("/workspace/probe probe " + strings.Join(args, " ")))[0].text
}

type toolCall struct {
	Name      string            `json:"name"`
	Arguments map[string]string `json:"arguments"`
}

func cell(code string) toolCall {
	return toolCall{"run_code", map[string]string{"language": "sh", "code": code}}
}

type toolReply struct {
	text   string
	failed bool
}

// tools makes the calls in one session of kern-mcp.
func (s *stage) tools(calls ...toolCall) []toolReply {
	s.t.Helper()
	requests := `{"jsonrpc":"2.0","id":-1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"boundaries","version":"1"}}}` + "\n"
	for id, call := range calls {
		requests += encode(map[string]any{"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": call}) + "\n"
	}
	s.WriteFile("requests", requests, 0o644)
	s.asCaller("sh", "-c", "KERN_MCP_IMAGE=host KERN_MCP_WORKSPACE=workspace KERN_MCP_PREWARM=0 exec kern-mcp <requests >replies").Exits(0)
	lines, err := os.ReadFile(s.Path("replies"))
	kt.Must(s.t, err)
	replies := make([]toolReply, len(calls))
	for line := range strings.Lines(string(lines)) {
		var message struct {
			ID     int
			Result struct {
				Content []struct{ Text string }
				IsError bool
			}
		}
		if kt.Must(s.t, json.Unmarshal([]byte(line), &message)); message.ID < 0 {
			continue
		} else if len(message.Result.Content) == 0 {
			s.t.Fatalf("the reply has no content: %s", line)
		}
		replies[message.ID].failed = message.Result.IsError
		for _, part := range message.Result.Content {
			replies[message.ID].text += part.Text + "\n"
		}
	}
	return replies
}

const dockerCapabilities = 0xa80425fb

// usual is what the threat model grants a box by default, after a change.
func usual(change func(*probe.Grants)) probe.Grants {
	grants := probe.Grants{Capabilities: dockerCapabilities, WritableRoot: true}
	if change != nil {
		change(&grants)
	}
	return grants
}

var ways = []struct {
	name   string
	run    way
	grants probe.Grants
}{
	{"box", coldBox, usual(nil)},
	{"box from a lender", repeatedBox(lentPhase), usual(nil)},
	{"box with a spare", repeatedBox(sparePhase), usual(nil)},
	{"box on a terminal", boxWith("-t", "--init"), usual(nil)},
	{"box of a folder", boxWith("--rootfs", "rootfs"), usual(func(g *probe.Grants) { g.Groups = true })},
	{"box of another user", boxWith("-u", "1234:1234", "--keep-id"), usual(func(g *probe.Grants) { g.User = 1234 })},
	{"box untrusted", boxWith("--security-profile", "untrusted"), probe.Grants{}},
	{"box with every capability", boxWith("--cap-add", "ALL"), usual(func(g *probe.Grants) { g.Capabilities = probe.AllCapabilities })},
	{"box with the denylist", denylistBox, usual(func(g *probe.Grants) { g.Denylist = true })},
	{"box on the host's network", boxWith("--net", "host"), usual(func(g *probe.Grants) { g.HostNetwork = true })},
	{"box on a neighbour's network", boxWith("--net", "container:"+neighbour), usual(func(g *probe.Grants) { g.SharedNetwork = true })},
	{"box privileged", boxWith("--privileged"), usual(func(g *probe.Grants) { g.Nesting = true })},
	{"exec", execWith("-i"), usual(nil)},
	{"exec on a terminal", execWith("-it"), usual(nil)},
	{"health probe", healthProbe, usual(nil)},
	{"build step", buildStep, usual(func(g *probe.Grants) { g.NewPrivileges, g.Outbound = true, true })},
	{"compose service", composeService, usual(func(g *probe.Grants) { g.NewPrivileges, g.Outbound = true, true })},
	{"MCP cell", mcpCell, probe.Grants{Groups: true}},
}
