package translate

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"golang.org/x/sys/unix"

	"kern/kern-compose/internal/plan"
	"kern/lib/boxspec"
)

// NoNewPrivileges reports whether a service forbids sudo.
func NoNewPrivileges(c *types.ServiceConfig) bool {
	forbidden := c.Extensions[extensionPrefix+"security-profile"] != nil
	for _, option := range c.SecurityOpt {
		if name, value := splitSecurityOpt(option); name == "no-new-privileges" {
			forbidden, _ = strconv.ParseBool(cmp.Or(value, "true"))
		}
	}
	return forbidden
}

func splitSecurityOpt(option string) (name, value string) {
	if i := strings.IndexAny(option, ":="); i >= 0 {
		return option[:i], option[i+1:]
	}
	return option, ""
}

func (s *service) security() {
	c := &s.config
	for _, option := range c.SecurityOpt {
		switch name, value := splitSecurityOpt(option); {
		case name == "no-new-privileges":
			if _, err := strconv.ParseBool(cmp.Or(value, "true")); err != nil {
				s.report(plan.Fatal, "security_opt", "%s: write true or false", option)
			}
		case name == "label" && value == "disable", name == "apparmor" && value == "unconfined":
			s.report(plan.Harmless, "security_opt", "%s: a box has no such confinement to turn off", option)
		case name == "seccomp":
			s.report(plan.Fatal, "security_opt", "%s: every box has kern's own filter; drop it", option)
		default:
			s.report(plan.Fatal, "security_opt", "%s is not supported; the only option is no-new-privileges", option)
		}
	}
	s.flag("security-opt", fmt.Sprint("no-new-privileges=", NoNewPrivileges(c)))
	each(s, "cap_add", "cap-add", c.CapAdd, func(name string) (boxspec.Capabilities, error) { return boxspec.ParseCapabilities([]string{name}, nil) })
	each(s, "cap_drop", "cap-drop", c.CapDrop, func(name string) (boxspec.Capabilities, error) { return boxspec.ParseCapabilities(nil, []string{name}) })
	switch c.UserNSMode {
	case "":
	case "keep-id": // as Podman spells it
		s.flag("keep-id", true)
	default:
		s.report(plan.Fatal, "userns_mode", "every box has its own user namespace; drop it, or use keep-id")
	}
	for _, name := range sortedKeys(c.Sysctls) {
		each(s, "sysctls", "sysctl", []string{name + "=" + c.Sysctls[name]}, func(text string) (boxspec.Sysctl, error) {
			return boxspec.ParseSysctl(text, c.NetworkMode == "host")
		})
	}
	for _, name := range sortedKeys(c.Ulimits) {
		s.ulimit(name, c.Ulimits[name])
	}
}

func (s *service) ulimit(name string, config *types.UlimitsConfig) {
	text := fmt.Sprintf("%s=%d:%d", name, cmp.Or(config.Single, config.Soft), cmp.Or(config.Single, config.Hard))
	limit, err := boxspec.ParseUlimit(text)
	if !s.accepts("ulimits", err) {
		return
	}
	var own unix.Rlimit
	if unix.Getrlimit(limit.Resource(), &own) == nil && limit.Hard > own.Max {
		s.report(plan.OnHost, "ulimits", "%s is above your own hard limit of %d; lower it, or raise yours in /etc/security/limits.conf", text, own.Max)
	}
	s.flag("ulimit", text)
}

// Limits are a service's, by the names of the flags.
func Limits(c *types.ServiceConfig) map[string]string {
	var deployed types.Resource
	if c.Deploy != nil && c.Deploy.Resources.Limits != nil {
		deployed = *c.Deploy.Resources.Limits
	}
	const defaultPeriod = 100_000
	limits, memory := map[string]string{}, cmp.Or(deployed.MemoryBytes, c.MemLimit)
	set := func(name string, value any, given bool) {
		if given {
			limits[name] = fmt.Sprint(value)
		}
	}
	cpus := cmp.Or(deployed.NanoCPUs.Value(), c.CPUS, float32(max(c.CPUQuota, 0))/float32(cmp.Or(c.CPUPeriod, defaultPeriod)), float32(c.CPUCount))
	set("cpus", cpus, cpus != 0)
	set("cpuset-cpus", c.CPUSet, c.CPUSet != "")
	set("memory", int64(memory), memory != 0)
	set("memory-swap-max", int64(c.MemSwapLimit-memory), c.MemSwapLimit > 0)
	set("memory-swap-max", -1, c.MemSwapLimit < 0)
	set("pids-limit", cmp.Or(deployed.Pids, c.PidsLimit), deployed.Pids != 0 || c.PidsLimit != 0)
	if c.BlkioConfig != nil { // from 10 to 1000, as runc converts it
		set("io-weight", 1+(int(c.BlkioConfig.Weight)-10)*9999/990, c.BlkioConfig.Weight != 0)
	}
	for _, flag := range boxspec.LimitFlags {
		set(flag.Name, c.Extensions[extensionPrefix+flag.Name], c.Extensions[extensionPrefix+flag.Name] != nil)
	}
	return limits
}

func (s *service) limits() {
	limits := Limits(&s.config)
	if swap := s.config.MemSwapLimit; swap > 0 && (limits["memory"] == "" || strings.HasPrefix(limits["memory-swap-max"], "-")) {
		s.report(plan.Fatal, "memswap_limit", "it is memory and swap together, so it needs a mem_limit that is no larger")
		return
	}
	_, err := boxspec.DefaultLimits.With(limits)
	s.accepts("its limits", err)
	for _, name := range sortedKeys(limits) {
		s.flag(name, limits[name])
	}
	var allowed unix.CPUSet
	if wanted, err := boxspec.ParseCPUSet(s.config.CPUSet); err == nil && unix.SchedGetaffinity(0, &allowed) == nil {
		for i := range wanted {
			if wanted[i]&^allowed[i] != 0 {
				s.report(plan.OnHost, "cpuset", "the CPUs here are %s; choose among those", boxspec.FormatCPUSet(allowed))
				break
			}
		}
	}
}
