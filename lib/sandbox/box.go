// Package sandbox starts a box, enters one, and sees either to its end.
//
// Three processes take part in a box. The launcher is the Go program that calls
// this package. Its child, the keeper, owns the user namespace and is init of an
// outer PID namespace, so that nothing in the box can outlive it. The keeper's
// child sets the box up and becomes the workload, PID 1 of an inner namespace.
// Both children are lists of steps. They share the launcher's memory and, until
// the workload is about to start, its descriptors.
package sandbox

import (
	"cmp"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxroot"
	"kern/lib/boxspec"
	"kern/lib/cgroup"
	"kern/lib/idmap"
	"kern/lib/limit"
	"kern/lib/state"
	"kern/lib/step"
)

// A Box is one run of a box.
type Box struct {
	Process
	foreignNet bool

	planned, mapped, networked, released step.Event
	setup, epilogue                      step.Sequel
	netNamespace, mountNamespace         step.Slot
	unplanned                            *step.List // the first epilogue, which the keeper may still be running

	// Set by Run, for the keeper.
	folderFD step.Slot
	hasName  int16

	waitForIDs func() error

	spare        *spare
	holderOffset int64     // in lenderFile, if the box could have had a spare but there is no holder
	sysctlDir    step.Slot // stays writable after /proc/sys is made read-only
}

// Config is what a box's steps are made from.
type Config struct {
	Spec  *boxspec.Spec
	Root  *boxroot.Root
	State state.Dir
	Stdio Stdio

	Dir      string // the box's folder
	FolderFD int    // its lock, which the keeper holds until the box's files are unmounted
	NameLink string // for the keeper to delete as the box ends, if not empty

	// Rescue adds steps for the keeper to run if the launcher is killed.
	Rescue func(keeper *step.List)

	// Loans are mounted like the spec's. Lend adds steps that make their sources
	// in the box's mount namespace, as its root and with the host's files in view.
	Loans []Loan
	Lend  func(*step.List)

	// Notify takes the lines that kern-net has for the user. If nil, they go to stderr.
	Notify func(line string)

	// filesOnly stops the set-up before the workload, with the root open in this slot.
	filesOnly *step.Slot
	dryRun    bool
}

// A Loan is a mount of something that the launcher has made for the box, perhaps in the state directory.
type Loan struct {
	boxspec.Mount
	IsFile bool
}

func newBox(foreignNet bool, limits *limit.Enforcer, open func(cgroup.Group) (int, error)) (*Box, error) {
	b := &Box{foreignNet: foreignNet, folderFD: -1}
	b.isInit = true
	if err := b.prepare(limits, open, &b.planned, &b.mapped, &b.networked, &b.released, &b.uplink.made); err != nil {
		return nil, err
	}
	return b, nil
}

func (b *Box) planBeginning(spec *boxspec.Spec) {
	prelude := b.planPrelude(spec)
	b.lists = []*step.List{b.planKeeper(prelude), prelude}
}

// Begin makes the cgroup and the namespaces. They take longest and depend on
// little, so call it early and work out the rest meanwhile. MapIDs must
// then be given no host id that expected lacks.
//
// With the name of an image, the box may come from a spare that has exactly those ids. Call Confirm then.
func Begin(spec *boxspec.Spec, dir state.Dir, expected idmap.Map, image string) (*Box, error) {
	limits, err := limit.New(spec.Limits, true)
	if err != nil {
		return nil, err
	}
	if group := limits.Group(); group != "" && spec.Confinement.Nesting {
		if err := group.Seal(); err != nil {
			return nil, errors.Join(err, group.Remove())
		}
	}
	return begin(spec, dir, expected, image, limits)
}

func begin(spec *boxspec.Spec, dir state.Dir, expected idmap.Map, image string, limits *limit.Enforcer) (*Box, error) {
	b, err := newBox(spec.ForeignNet(), limits, cgroup.Group.OpenLeaf)
	if err == nil {
		if err = b.uplink.open(spec); err == nil {
			err = b.findParent(spec, dir, expected, image)
		}
		if err != nil {
			b.closeOwn()
		} else if b.planBeginning(spec); b.spare != nil {
			err = b.startKeeperInSpare()
		} else {
			err = b.startKeeper(unix.CLONE_NEWUSER | unix.CLONE_NEWPID)
		}
		if err != nil {
			b.uplink.Close()
		}
	}
	if err != nil {
		return nil, errors.Join(err, limits.Group().Remove())
	}
	return b, nil
}

func (b *Box) findParent(spec *boxspec.Spec, dir state.Dir, expected idmap.Map, image string) (err error) {
	if shared := b.uplink.Namespaces; shared != nil {
		b.own, b.parent = append(b.own, shared...), &parent{users: shared[0], network: shared[1]}
		b.parent.ids, err = idmap.Of(shared[0])
	} else if expected.NeedsHelpers() {
		if !suitsSpare(spec) {
			image = ""
		}
		b.borrow(dir, expected, image)
	}
	return err
}

// MapIDs starts to give the box its ids.
func (b *Box) MapIDs(ids idmap.Map) {
	if b.spare != nil {
		b.waitForIDs = func() error { return nil }
	} else if b.parent != nil {
		b.waitForIDs = ids.StartWithin(b.parent.users, b.parent.ids, b.keeperPID)
	} else {
		b.waitForIDs = ids.Start(b.keeperPID)
	}
}

// Confirm returns the box if the ids that it was given, and its spare if any, prove right for config.
// If not, it ends the box and returns another that has config's ids.
func (b *Box) Confirm(config *Config) (*Box, error) {
	if b.spare != nil && b.spare.awaitKeeper() != nil { // the caller's confinement may forbid joining one
		b.closeOwn()
		b.uplink.Close()
		_ = b.limits.Group().Remove() // failing, it is left to kern gc
	} else if config.Spec.IDs.Caller == (idmap.Owner{}) && (b.spare == nil || b.adoptSpare(config)) {
		return b, nil
	} else {
		b.Abort()
		b.Close()
	}
	b, err := Begin(config.Spec, config.State, config.Spec.IDs, "")
	if err == nil {
		b.MapIDs(config.Spec.IDs)
	}
	return b, err
}

// Run lets the box set itself up and start its workload, and waits for neither.
// After an error the box has ended.
func (b *Box) Run(config Config) error {
	b.Own(config)
	b.folderFD, b.hasName = step.Slot(config.FolderFD), 1
	err := b.connect(config)
	if err == nil {
		err = b.plan(config)
	}
	if err == nil {
		err = b.planned.Raise()
		Phase("plan the box's steps")
	}
	if mapErr := b.waitForIDs(); err == nil {
		err = diagnose(mapErr)
	}
	if err == nil {
		Phase("wait for the ids to be mapped")
		b.startedAt = time.Now()
		return b.mapped.Raise()
	}
	// A keeper that has failed cannot be given ids, and its own error says more.
	return cmp.Or(b.Abort().Err, err)
}

// Start is Begin, MapIDs and Run, for a launcher that has nothing to do between them.
func Start(config Config) (*Box, error) {
	b, err := Begin(config.Spec, config.State, config.Spec.IDs, "")
	if err != nil {
		return nil, err
	}
	return b.start(config)
}

func (b *Box) start(config Config) (*Box, error) {
	b.MapIDs(config.Spec.IDs)
	if err := b.Run(config); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Close unmounts the box's files, after Wait. A launcher that is about to exit need not call it.
func (b *Box) Close() {
	b.uplink.watching.Wait()
	b.uplink.Close()
	b.closeSlots()
	_ = b.released.Raise() // an eventfd that is far from full
	b.reapKeeper()
}

// Describe returns the steps that Begin and Run would carry out, in words.
func Describe(config Config) ([]string, error) {
	b, err := newBox(config.Spec.ForeignNet(), new(limit.Enforcer), nil)
	if err != nil {
		return nil, err
	}
	config.dryRun = true
	b.planBeginning(config.Spec)
	if err := b.plan(config); err != nil {
		return nil, err
	}
	lines := append(limit.Describe(config.Spec.Limits), createKeeper, "map ids: "+config.Spec.IDs.String())
	for _, list := range b.lists {
		for _, s := range list.Steps() {
			if s.What != "" && s.What != lines[len(lines)-1] {
				lines = append(lines, s.What)
			}
		}
	}
	return lines, nil
}
