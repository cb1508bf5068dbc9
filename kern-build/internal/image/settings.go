package image

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"kern/lib/boxspec"
)

// Settings applies, in order, the instructions that change only the configuration.
type Settings struct {
	*Image
	hasOwnCmd bool
}

// Apply takes an instruction whose variables have been expanded, and returns its
// line for the history. It returns errors.ErrUnsupported for any other kind.
func (s *Settings) Apply(command instructions.Command) (history string, err error) {
	config := &s.Config
	switch c := command.(type) {
	case *instructions.EnvCommand:
		for _, pair := range c.Env {
			if strings.Contains(pair.Key, "=") || pair.Key == "" {
				return "", fmt.Errorf("%q cannot be the name of a variable", pair.Key)
			}
			config.Env = boxspec.MergeEnv(config.Env, []string{pair.String()})
		}
		return "ENV" + joinPairs(c.Env), nil
	case *instructions.LabelCommand:
		for _, pair := range c.Labels {
			set(&config.Labels, pair.Key, pair.Value)
		}
		return "LABEL" + joinPairs(c.Labels), nil
	case *instructions.CmdCommand:
		config.Cmd, s.hasOwnCmd = s.CommandLine(c.ShellDependantCmdLine), true
		return fmt.Sprintf("CMD %q", config.Cmd), nil
	case *instructions.EntrypointCommand:
		if config.Entrypoint = s.CommandLine(c.ShellDependantCmdLine); !s.hasOwnCmd {
			config.Cmd = nil // the base's was for another program
		}
		return fmt.Sprintf("ENTRYPOINT %q", config.Entrypoint), nil
	case *instructions.ExposeCommand:
		for _, port := range c.Ports {
			if err := s.expose(port); err != nil {
				return "", err
			}
		}
		return "EXPOSE " + strings.Join(c.Ports, " "), nil
	case *instructions.VolumeCommand:
		if slices.Contains(c.Volumes, "") {
			return "", errors.New("a volume's path cannot be empty")
		}
		for _, volume := range c.Volumes {
			set(&config.Volumes, volume, struct{}{})
		}
		return fmt.Sprintf("VOLUME %q", c.Volumes), nil
	case *instructions.WorkdirCommand:
		config.WorkingDir = s.Path(c.Path)
		return "WORKDIR " + config.WorkingDir, nil
	case *instructions.UserCommand:
		config.User = c.User
		return "USER " + c.User, nil
	case *instructions.StopSignalCommand:
		config.StopSignal = c.Signal
		_, err := boxspec.ParseSignal(c.Signal)
		return "STOPSIGNAL " + c.Signal, err
	case *instructions.HealthCheckCommand:
		config.Healthcheck = c.Health
	case *instructions.ShellCommand:
		config.Shell = c.Shell
	case *instructions.OnbuildCommand:
		config.OnBuild = append(config.OnBuild, c.Expression)
	case *instructions.MaintainerCommand:
		s.Author = c.Maintainer
	default:
		return "", errors.ErrUnsupported
	}
	return fmt.Sprint(command), nil
}

// CommandLine puts the image's shell before a command that is not a JSON array.
func (image *Image) CommandLine(line instructions.ShellDependantCmdLine) []string {
	if !line.PrependShell {
		return line.CmdLine
	}
	shell := image.Config.Shell
	if len(shell) == 0 {
		shell = []string{"/bin/sh", "-c"}
	}
	return append(slices.Clone(shell), strings.Join(line.CmdLine, " "))
}

// Path is a path of an instruction, made clean and absolute.
func (image *Image) Path(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/", image.Config.WorkingDir, name)
}

func (s *Settings) expose(text string) error {
	// What stands before a colon is about the host, which an image cannot choose.
	ports, protocol, _ := strings.Cut(strings.ToLower(text[strings.LastIndex(text, ":")+1:]), "/")
	if protocol == "" {
		protocol = "tcp"
	}
	from, to, isRange := strings.Cut(ports, "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.ParseUint(from, 10, 16)
	last, lastErr := strconv.ParseUint(to, 10, 16)
	if firstErr != nil || lastErr != nil || first > last || !slices.Contains([]string{"tcp", "udp", "sctp"}, protocol) {
		return fmt.Errorf("%q is not a port; write 80, 53/udp or 8000-8010", text)
	}
	for port := first; port <= last; port++ {
		set(&s.Config.ExposedPorts, fmt.Sprint(port, "/", protocol), struct{}{})
	}
	return nil
}

func set[V any](in *map[string]V, key string, value V) {
	if *in == nil {
		*in = map[string]V{}
	}
	(*in)[key] = value
}

func joinPairs(pairs instructions.KeyValuePairs) string {
	var text strings.Builder
	for _, pair := range pairs {
		text.WriteString(" " + pair.String())
	}
	return text.String()
}
