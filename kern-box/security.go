package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/cli"
	"kern/lib/idmap"
)

func (o *options) fillConfinement(spec *boxspec.Spec) (err error) {
	c := &spec.Confinement
	if c.Capabilities, err = boxspec.ParseCapabilities(o.capAdd, o.capDrop); err != nil {
		return err
	}
	if c.NoNewPrivileges, err = parseSecurityOpts(o.securityOpts); err != nil {
		return err
	}
	switch mode := os.Getenv("KERN_SECCOMP"); mode {
	case "", "allowlist":
	case "denylist":
		c.Denylist = true
	default:
		return fmt.Errorf("KERN_SECCOMP=%s: use allowlist or denylist; seccomp cannot be turned off", mode)
	}
	if c.Nesting = o.privileged; c.Nesting && idmap.RealRoot() {
		return errors.New("--privileged is refused for root, whose box could then change the host; run it as an ordinary user")
	}
	switch o.profile {
	case "":
	case "untrusted":
		return o.distrust(spec)
	default:
		return fmt.Errorf("--security-profile %s: the only profile is untrusted", o.profile)
	}
	if c.Capabilities.Has(unix.CAP_SYS_PTRACE) {
		cli.Notice("SYS_PTRACE opens other processes' files in /proc; calling ptrace still kills the caller")
	}
	if c.Capabilities.Has(unix.CAP_SYS_ADMIN) && !c.Nesting {
		cli.Notice("even with SYS_ADMIN, mounting or making a namespace kills the caller unless the box is --privileged")
	}
	return nil
}

func parseSecurityOpts(opts []string) (noNewPrivileges bool, err error) {
	noNewPrivileges = true
	for _, opt := range opts {
		name, value, hasValue := strings.Cut(strings.Replace(opt, ":", "=", 1), "=")
		if noNewPrivileges = true; hasValue {
			noNewPrivileges, err = strconv.ParseBool(value)
		}
		if name != "no-new-privileges" || err != nil {
			return false, fmt.Errorf("--security-opt %s is not supported; the only option is no-new-privileges=true|false", opt)
		}
	}
	return noNewPrivileges, nil
}

// distrust applies the untrusted profile, and refuses whatever would undo it.
func (o *options) distrust(spec *boxspec.Spec) error {
	var undoing string
	switch c := spec.Confinement; {
	case len(o.capAdd) > 0:
		undoing = "--cap-add"
	case c.Nesting:
		undoing = "--privileged"
	case !c.NoNewPrivileges:
		undoing = "--security-opt no-new-privileges=false"
	case c.Denylist:
		undoing = "KERN_SECCOMP=denylist"
	case o.flags.Changed("read-only") && !o.readOnly:
		undoing = "--read-only=false"
	case spec.HostNet:
		undoing = "--net host"
	default:
		spec.Confinement.Capabilities, spec.ReadOnly = 0, true
		return nil
	}
	return fmt.Errorf("%s would undo --security-profile untrusted; drop one of the two", undoing)
}
