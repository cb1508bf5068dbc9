package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/sibling"
	"kern/lib/step"
	"kern/lib/volume"
)

// An attachment is a mount that is made inside the box, after the pivot.
type attachment struct {
	boxspec.Mount
	origin origin
	what   string
	at     location
	isDir  bool
	device bool          // a harmless one, or granted
	image  *boxspec.Disk // for a disk that is not in memory
	hides  []string      // paths below it, relative to it
	tree   *step.Slot    // its detached source; nil for a tmpfs
}

type origin int

const (
	requested   origin = iota // by the user or the root
	nameFile                  // written by kern
	secrets                   // a tmpfs that kern fills
	ownFile                   // kern-init, or a volume: from the state directory, perhaps, yet not the state
	nestedState               // a folder beside the writable layer
	lentDir                   // a Loan, whose source may not exist yet
	lentFile
)

// A location is a path in the box, and how much of it is known to exist.
type location struct {
	path     string
	existing int // length of that prefix
}

// listMounts gathers the mounts of the root, of kern and of the user.
func (p *planner) listMounts() error {
	for _, mount := range p.Root.Mounts {
		p.mounts = append(p.mounts, &attachment{Mount: mount})
	}
	own := []*attachment{{Mount: boxspec.Mount{Target: "/etc/hosts"}}, {Mount: boxspec.Mount{Target: "/etc/hostname"}}}
	if p.Spec.HostNet || p.Spec.Net != nil {
		own = append(own, &attachment{Mount: boxspec.Mount{Target: "/etc/resolv.conf"}})
	}
	for _, mount := range own {
		mount.origin, mount.ReadOnly = nameFile, p.Spec.ReadOnly
	}
	if p.Spec.Confinement.Nesting {
		own = append(own, &attachment{Mount: boxspec.Mount{Target: NestedStateDir}, origin: nestedState})
	}
	for _, mount := range own {
		hides := func(m boxspec.Mount) bool { return boxspec.Within(mount.Target, m.Target) }
		if !slices.ContainsFunc(p.Spec.Mounts, hides) && !slices.ContainsFunc(p.Loans, func(l Loan) bool { return hides(l.Mount) }) {
			p.mounts = append(p.mounts, mount)
		}
	}
	for _, loan := range p.Loans {
		attached := &attachment{Mount: loan.Mount, origin: lentDir}
		if loan.IsFile {
			attached.origin = lentFile
		}
		p.mounts = append(p.mounts, attached)
	}
	for _, mount := range p.Spec.Mounts {
		attached := &attachment{Mount: mount}
		if mount.Volume != "" {
			attached.origin, attached.Source = ownFile, volume.Folder(p.State, p.Spec, mount)+"/"+volume.DataDir
		}
		p.mounts = append(p.mounts, attached)
	}
	if err := p.listProfileMounts(); err != nil {
		return err
	}
	if len(p.Spec.Secrets) > 0 {
		p.mounts = append(p.mounts, &attachment{Mount: boxspec.Mount{Target: boxspec.SecretsDir, Options: []string{"mode=755"}}, origin: secrets})
	}
	if p.Spec.Init {
		program, err := sibling.Find("kern-init")
		if err == nil {
			program, err = boxspec.HostPath(program)
		}
		if err != nil {
			return fmt.Errorf("--init: %w", err)
		}
		p.mounts = append(p.mounts, &attachment{Mount: boxspec.Mount{Source: program, Target: initPath, ReadOnly: true}, origin: ownFile})
	}
	return nil
}

// locateMounts decides where each mount lands. It follows the image's links
// itself only to learn which folders to create, as for a link that leads
// nowhere yet. What keeps a target inside the box is the kernel.
func (p *planner) locateMounts() error {
	if err := p.listMounts(); err != nil {
		return err
	}
	// A mount must come after any that it lies in, by its name and by where that leads.
	slices.SortStableFunc(p.mounts, func(a, b *attachment) int { return cmp.Compare(depth(a.Target), depth(b.Target)) })
	covered := coverage{"/dev": true, "/proc": true, "/sys": true}
	for _, mount := range p.mounts {
		if err := p.locateMount(mount, covered); err != nil {
			return fmt.Errorf("cannot %s: %w", mount.what, err)
		}
		covered[mount.at.path] = true
	}
	slices.SortStableFunc(p.mounts, func(a, b *attachment) int { return cmp.Compare(depth(a.at.path), depth(b.at.path)) })

	var err error
	if p.workdir, err = p.locate(p.Spec.Process.Workdir, covered); err != nil {
		return fmt.Errorf("working folder: %w", err)
	}
	if p.Root.Folder != "" {
		if below, err := p.stateBelow(p.Root.Folder); err != nil {
			return fmt.Errorf("--rootfs %s: %w", p.Root.Folder, err)
		} else if len(below) > 0 {
			return fmt.Errorf("--rootfs %s: kern's own state (%s) is inside it; use another folder, or --image host", p.Root.Folder, p.State)
		}
	}
	return nil
}

func depth(path string) int { return strings.Count(path, "/") }

// coverage is the paths that have a mount on them, where the image's files do not show.
type coverage map[string]bool

func (c coverage) covers(name string) bool {
	for ; name != "/"; name = path.Dir(name) {
		if c[name] {
			return true
		}
	}
	return false
}

func (p *planner) locateMount(mount *attachment, covered coverage) (err error) {
	mount.isDir = mount.origin != nameFile
	switch {
	case mount.what != "":
		mount.isDir = !mount.device
	case mount.origin == lentDir || mount.origin == lentFile:
		mount.what, mount.isDir = "mount "+mount.Target, mount.origin == lentDir
	case mount.Source != "":
		mount.what = "bind " + cmp.Or(mount.Volume, mount.Source) + " to " + mount.Target
		err = p.inspectSource(mount)
	case mount.origin == requested:
		mount.what = "mount a tmpfs on " + mount.Target
	default:
		mount.what = "provide " + mount.Target
	}
	if mount.ReadOnly {
		mount.what += " read-only"
	}
	if err != nil {
		return err
	}
	if mount.at, err = p.locate(mount.Target, covered); err != nil {
		return err
	}
	if at := mount.at.path; at == "/" || boxspec.Within(at, "/proc") {
		return fmt.Errorf("nothing may be mounted on %s; choose another path in the box", at)
	}
	if entry, _ := p.Root.Files.Lstat(mount.at.path); entry != nil && !covered.covers(mount.at.path) && entry.IsDir() != mount.isDir {
		return errors.New("one is a folder and the other is not; choose another path in the box")
	}
	return nil
}

func (p *planner) inspectSource(mount *attachment) (err error) {
	var stat unix.Stat_t
	if err := unix.Stat(mount.Source, &stat); err != nil {
		return err
	}
	switch kind := stat.Mode & unix.S_IFMT; kind {
	case unix.S_IFCHR, unix.S_IFBLK:
		for _, device := range harmlessDevices {
			mount.device = mount.device || kind == unix.S_IFCHR && stat.Rdev == device.number
		}
		if !mount.device {
			return errors.New("it is a device, and a volume grants none")
		}
		fallthrough
	default:
		mount.isDir = kind == unix.S_IFDIR
	}
	if mount.origin != ownFile {
		mount.hides, err = p.stateBelow(mount.Source)
	}
	return err
}

func (p *planner) locate(name string, covered coverage) (location, error) {
	resolved, err := p.Root.Files.Resolve(name, covered.covers)
	if errors.Is(err, fs.ErrPermission) { // a private folder of one of the box's users
		return location{path: name}, nil
	} else if err != nil {
		return location{}, err
	}
	known := resolved
	for known != "/" && !covered[known] {
		if !covered.covers(known) {
			if entry, _ := p.Root.Files.Lstat(known); entry != nil {
				break
			}
		}
		known = path.Dir(known)
	}
	return location{resolved, len(known)}, nil
}

// mustCreate reports whether a mount point or the working folder may be missing.
func (p *planner) mustCreate() bool {
	missing := func(at location) bool { return at.existing < len(at.path) }
	return missing(p.workdir) || slices.ContainsFunc(p.mounts, func(m *attachment) bool { return missing(m.at) })
}
