package translate

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"kern/kern-compose/internal/plan"
	"kern/lib/boxspec"
	"kern/lib/sibling"
)

// extensionPrefix is followed by a flag of kern box that has no compose key, or by "profiles".
const extensionPrefix = "x-kern-"

// extensionChecks has each such flag but the limits.
var extensionChecks = map[string]func(string) error{
	"keep-id": checkTruth, "privileged": checkTruth, "require-limits": checkTruth, "config": nil, "rootfs": nil,
	"landlock-rw":  func(text string) error { return second(boxspec.ParseTarget(text)) },
	"timeout":      func(text string) error { return second(time.ParseDuration(text)) },
	"egress-allow": func(text string) error { return second(boxspec.ParseDestination(text)) },
	"security-profile": func(text string) error {
		if text != "untrusted" {
			return errors.New("the only one is untrusted")
		}
		return nil
	},
}

func second[T any](_ T, err error) error { return err }

func checkTruth(text string) error {
	if _, err := strconv.ParseBool(text); err != nil {
		return errors.New("write true or false")
	}
	return nil
}

// extension returns the value of an x-kern key, or each of its values.
func (s *service) extension(name string) (texts []string) {
	value := s.config.Extensions[extensionPrefix+name]
	items, isList := value.([]any)
	if !isList && value != nil {
		items = []any{value}
	}
	for _, item := range items {
		text := fmt.Sprint(item)
		if (name == "config" || name == "rootfs") && text != "" {
			text = s.RelativePath(text)
		}
		texts = append(texts, text)
	}
	return texts
}

func (s *service) extensions() {
	for _, key := range sortedKeys(s.config.Extensions) {
		name, own := strings.CutPrefix(key, extensionPrefix)
		check, known := extensionChecks[name]
		switch {
		case !own, slices.ContainsFunc(boxspec.LimitFlags, func(flag boxspec.LimitFlag) bool { return flag.Name == name }):
		case name == "profiles":
			s.profiles(key, s.extension(name))
		case !known:
			s.report(plan.Fatal, key, "after %s comes profiles, the name of a limit, or one of %s", extensionPrefix, strings.Join(sortedKeys(extensionChecks), ", "))
		default:
			for _, text := range s.extension(name) {
				if check == nil {
					s.exists(key, text)
				} else {
					s.accepts(key, check(text))
				}
				s.flag(name, text)
			}
		}
	}
	if len(s.extension("egress-allow")) > 0 && s.config.NetworkMode != "bridge" {
		s.report(plan.Fatal, extensionPrefix+"egress-allow", "it holds only for a box that is alone on its network; give the service network_mode: bridge")
	}
	if len(s.extension("security-profile")) > 0 && (len(s.config.CapAdd) > 0 || !NoNewPrivileges(&s.config) || s.config.NetworkMode == "host") {
		s.report(plan.Fatal, extensionPrefix+"security-profile", "cap_add, no-new-privileges=false and the host's network would each undo it; drop one or the other")
	}
}

// profiles are resolved here too, so that a missing one is known before anything starts, and a changed one replaces the boxes.
func (s *service) profiles(key string, tokens []string) {
	args := []string{"resolve"}
	for _, file := range s.extension("config") {
		args = append(args, "--config="+file)
	}
	for _, token := range tokens {
		if kind, name, _ := strings.Cut(token, ":"); name == "" || !slices.Contains([]string{"vcpu", "vdisk", "vgpio"}, kind) {
			s.report(plan.Fatal, key, "%q is no profile; write vcpu:NAME, vdisk:NAME or vgpio:NAME", token)
			return
		}
	}
	s.out.Flags = append(s.out.Flags, tokens...)
	path, err := sibling.Find("kern-config")
	var said strings.Builder
	if err == nil && len(tokens) > 0 {
		resolve := exec.Command(path, append(args, tokens...)...)
		resolve.Stdout, resolve.Stderr = s.inputs, &said
		if err = resolve.Run(); said.Len() > 0 && err != nil {
			first, _, _ := strings.Cut(strings.TrimPrefix(said.String(), "kern: "), "\n")
			err = errors.New(first)
		}
	}
	if err != nil {
		s.report(plan.OnHost, key, "%v", err)
	}
}
