package main

import (
	"errors"
	"fmt"
	"path"

	"kern/lib/boxspec"
	"kern/lib/cli"
	"kern/lib/vdisk"
)

// initTasks allows for the threads of kern-init, whose runtime crashes if it is refused one.
const initTasks = 10

func (o *options) fillLimits(spec *boxspec.Spec) error {
	profiles, err := o.limits.Profiles()
	if err != nil {
		return err
	}
	defaults := boxspec.DefaultLimits
	if o.profile == "untrusted" {
		defaults = boxspec.UntrustedLimits
	}
	if spec.Limits, err = o.limits.ForStart(defaults, profiles.Limits); err != nil {
		return err
	}
	if tasks := spec.Limits.Tasks; o.init && tasks != 0 && tasks <= initTasks {
		return fmt.Errorf("--pids-limit %d leaves no room beside --init, whose threads count as up to %d tasks; raise it", tasks, initTasks)
	}
	spec.Disks, spec.Devices, spec.Confinement.LandlockRW = profiles.Disks, profiles.Devices, o.limits.Writable
	for _, writable := range o.limits.Writable {
		if !path.IsAbs(writable) {
			return fmt.Errorf("--landlock-rw %s: the path is one in the box, and must be absolute", writable)
		} else if o.privileged {
			return errors.New("--landlock-rw forbids the mounting that --privileged permits; drop one of the two")
		}
	}
	return nil
}

func noteDisks(spec *boxspec.Spec) {
	for _, disk := range spec.Disks {
		cli.Notice("made %s", vdisk.Describe(disk))
	}
}
