package control

import (
	"kern/lib/boxstore"
	"kern/lib/cgroup"
	"kern/lib/procfs"
)

// Activity measures a running box.
func Activity(box *boxstore.Box) (procfs.Activity, error) {
	proc, err := OpenProc(box)
	if err != nil {
		return procfs.Activity{}, err
	}
	defer proc.Close()
	activity := proc.Activity()
	if group := cgroup.Group(box.Status.Enforcement.Cgroup); group != "" {
		group.Correct(&activity)
	}
	if box.Spec.ForeignNet() { // the traffic is others' too
		activity.NetIn, activity.NetOut = 0, 0
	}
	return activity, nil
}
