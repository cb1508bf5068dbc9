package sandbox

import (
	"fmt"
	"strconv"

	"kern/lib/boxspec"
	"kern/lib/device"
	"kern/lib/step"
	"kern/lib/vdisk"
)

// listProfileMounts checks each device at every start, since a name may come to mean another.
func (p *planner) listProfileMounts() error {
	for _, granted := range p.Spec.Devices {
		node, err := device.Check(granted.Path)
		if err != nil {
			return err
		}
		mount := &attachment{Mount: boxspec.Mount{Source: node, Target: granted.Target()}, device: true, what: "grant the device " + granted.Path}
		if granted.Note != "" {
			mount.what += ": " + granted.Note
		}
		p.mounts = append(p.mounts, mount)
	}
	for _, disk := range p.Spec.Disks {
		mount := &attachment{
			Mount: boxspec.Mount{Target: disk.Target(), Exec: true, Options: []string{"size=" + strconv.FormatInt(disk.Size, 10)}},
			what:  "provide " + vdisk.Describe(disk),
		}
		if vdisk.OnDisk(disk) {
			mount.image = &disk
		}
		p.mounts = append(p.mounts, mount)
	}
	return nil
}

// makeDisks is the launcher's job, since no user namespace may mount a block device.
func (p *planner) makeDisks() error {
	for _, mount := range p.mounts {
		if mount.image == nil {
			continue
		}
		if mount.tree = new(step.Slot); p.dryRun {
			continue
		}
		tree, err := vdisk.Make(*mount.image)
		if err != nil {
			return fmt.Errorf("cannot %s: %w", mount.what, err)
		}
		*mount.tree = step.Slot(tree)
	}
	return nil
}
