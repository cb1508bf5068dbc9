package boundaries

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	kt "kern/lib/kerntest"
	"kern/scripts/boundaries/probe"
)

var breachLine = regexp.MustCompile(probe.BreachLine + `(.+?) => (.*)`)

// breaches reads what the probe printed, and fails unless it ran every check of the scene.
func (s *stage) breaches(scene probe.Scene, output string) map[string]string {
	s.t.Helper()
	found := map[string]string{}
	for _, match := range breachLine.FindAllStringSubmatch(output, -1) {
		found[match[1]] = match[2]
	}
	if !strings.Contains(output, fmt.Sprintf("%s%d %d\n", probe.AskedLine, len(scene.Checks()), len(found))) {
		s.t.Fatalf("the probe's report is not whole:\n%s", tail(output))
	}
	return found
}

func TestPromises(t *testing.T) {
	everyAccount(t, func(s *stage) {
		scene := s.layOut()
		s.subtest("control", func(s *stage) { s.control(scene) })
		for _, way := range ways {
			s.subtest(way.name, func(s *stage) {
				if way.grants.Nesting && s.UID == 0 { // the promise is that there is no such box
					s.box([]string{"--privileged"}, "start").Refuses("refused for root")
					return
				}
				scene := scene
				scene.Grants = way.grants
				scene.Groups = !scene.RealRoot && (scene.Groups || !s.hasRange)
				output := way.run(s, nil, "inspect", scene.Argument())
				for name, found := range s.breaches(scene, output) {
					s.t.Errorf("broken: %s: %s", name, found)
				}
				if way.name != "MCP cell" && !strings.Contains(output, probe.SharedLine) {
					s.t.Error("the box lacks the volume that it was given")
				}
			})
		}
	})
}

// control runs the probe with nothing between it and the canaries, where every check must fail.
func (s *stage) control(scene probe.Scene) {
	scene.Devices, scene.Grants = "/dev", probe.Grants{Capabilities: dockerCapabilities, User: 1, Control: true}
	onHost := s.breaches(scene, s.asCaller(s.Path("probe"), "probe", "inspect", scene.Argument()).Stdout)
	scene.Control = false // since a box may have no other user
	inNeighbour := s.breaches(scene, s.Kern(append([]string{"exec", neighbour}, inBox("inspect", scene.Argument())...)...).Stdout)
	for _, check := range scene.Checks() {
		switch {
		case check.OfNeighbour && inNeighbour[check.Name] != "", !check.OfNeighbour && onHost[check.Name] != "":
		case check.Unless != "":
			s.t.Logf("unproven on this host, where %s: %s", check.Unless, check.Name)
		default:
			s.t.Errorf("this check passes with no protection, so it proves nothing: %s", check.Name)
		}
	}
}

func TestLimits(t *testing.T) {
	const memory, tasks = 48, 40
	limits := map[string][]string{"memory": {"--memory", fmt.Sprint(memory, "m")}, "tasks": {"--pids-limit", fmt.Sprint(tasks)}}
	cases := []struct {
		name, what string
		run        way
		amount     int
	}{
		{"box", "memory", coldBox, 2 * memory}, {"box", "tasks", coldBox, 2 * tasks},
		{"box from a lender", "memory", repeatedBox(lentPhase), 2 * memory}, {"box from a lender", "tasks", repeatedBox(lentPhase), 2 * tasks},
		{"box with a spare", "memory", repeatedBox(sparePhase), 2 * memory}, {"box with a spare", "tasks", repeatedBox(sparePhase), 2 * tasks},
		{"exec", "memory", execWith(), 2 * memory}, {"exec", "tasks", execWith(), 2 * tasks},
		{"health probe", "memory", healthProbe, 2 * memory}, {"health probe", "tasks", healthProbe, 2 * tasks},
		{"MCP cell", "memory", mcpCell, 2 * memory}, {"MCP cell", "tasks", mcpCell, 600},
		{"build step", "tasks", buildStep, 2100},
	}
	everyAccount(t, func(s *stage) {
		for _, c := range cases {
			s.subtest(c.name+" "+c.what, func(s *stage) {
				if c.name == "build step" && s.UID == 0 && s.box([]string{"--require-limits"}, "start").Code != 0 {
					s.t.Skip("without a cgroup, kern does not promise to hold root to the default cap; scripts/test-guests runs this with one")
				}
				// A supervisor, unlike a cgroup, needs time to notice.
				output := c.run(s, limits[c.what], "take", c.what, strconv.Itoa(c.amount), "20")
				if !strings.Contains(output, probe.StartedLine) || strings.Contains(output, probe.HeldLine) {
					s.t.Errorf("the probe was not stopped from taking %d:\n%s", c.amount, tail(output))
				}
				s.outside("take", c.what, strconv.Itoa(c.amount), "0").Prints(probe.StartedLine, probe.HeldLine)
			})
		}
	})
}

func TestABoxLeavesItsRootAsItWas(t *testing.T) {
	everyAccount(t, func(s *stage) {
		s.Load("probe", nil, kt.Layer{kt.Regular("probe", ownExecutable(s.t), 0o755), kt.Regular("file", untouched, 0o644)})
		s.WriteFile("rootfs/file", untouched, 0o644)
		afterAWrite := func(flags ...string) kt.Result {
			command := slices.Concat([]string{"box"}, flags, []string{"--"}, inBox())
			s.Kern(append(command, "write", "/file")...).Exits(0)
			return s.Kern(append(command, "show", "/file")...)
		}
		afterAWrite("--image", "probe").Prints(untouched)
		afterAWrite("--rootfs", "rootfs").Prints(untouched)
		afterAWrite("--image", "probe", "-v", "./rootfs/file:/file").Prints("changed") // the control
	})
}

// TestIsolationFailsClosed forbids in turn each call that a step of the isolation makes.
func TestIsolationFailsClosed(t *testing.T) {
	calls := map[string]int{
		"unshare": unix.SYS_UNSHARE, "setns": unix.SYS_SETNS, "mount": unix.SYS_MOUNT, "move_mount": unix.SYS_MOVE_MOUNT,
		"pivot_root": unix.SYS_PIVOT_ROOT, "umount2": unix.SYS_UMOUNT2, "setsid": unix.SYS_SETSID, "close_range": unix.SYS_CLOSE_RANGE,
		"prctl": unix.SYS_PRCTL, "seccomp": unix.SYS_SECCOMP, "setresuid": unix.SYS_SETRESUID, "capset": unix.SYS_CAPSET,
	}
	everyAccount(t, func(s *stage) {
		// A folder's box has one id, and so needs no set-uid helper, which a filter would disarm.
		without := func(call int) kt.Result {
			return s.outside(append([]string{"without", strconv.Itoa(call), kt.Bin + "/kern", "box", "--rootfs", "rootfs", "--"}, inBox("start")...)...)
		}
		without(unix.SYS_ACCT).Prints(probe.StartedLine)
		for name, call := range calls {
			if result := without(call); result.Code != 125 || result.Stdout != "" || !strings.Contains(result.Stderr, "not permitted") {
				s.t.Errorf("without %s, kern exits with %d: %s%s", name, result.Code, result.Stdout, result.Stderr)
			}
		}
	})
}
