package unpack

import (
	"archive/tar"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"kern/lib/cli"
	"kern/lib/idmap"
	"kern/lib/userns"
)

// A Host fits entries to what this user namespace can store, and tells the
// user of each kind of change once.
type Host struct {
	space userns.Space

	mu      sync.Mutex
	notices map[change]string
}

type change int

const (
	flattenedOwner change = iota
	replacedDevice
	droppedXattr
	changes
)

// NewHost returns the Host for the namespace that this process is in.
func NewHost(space userns.Space) *Host { return &Host{space: space, notices: map[change]string{}} }

// MapKey names the folder in which layers unpacked here belong.
func (h *Host) MapKey() string { return h.space.Key() }

// Report prints the notices, once all unpacking is over.
func (h *Host) Report() {
	for kind := range changes {
		if notice, ok := h.notices[kind]; ok {
			cli.Notice("%s", notice)
		}
	}
}

func (h *Host) note(kind change, format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, noted := h.notices[kind]; !noted {
		h.notices[kind] = fmt.Sprintf(format, args...)
	}
}

func (h *Host) noteFlattened(name string) {
	h.note(flattenedOwner, "file owners were flattened to root, such as that of %.200q: %s", name,
		cmp.Or(h.space.Lack, "its id is beyond your subordinate range; widen the range in /etc/subuid and /etc/subgid"))
}

// adapt rewrites the header of the entry at name.
func (h *Host) adapt(name string, header *tar.Header) error {
	switch header.Typeflag {
	case tar.TypeLink:
		return nil // it has the attributes of its target
	case tar.TypeDir, tar.TypeSymlink, tar.TypeFifo, tar.TypeGNUSparse:
	case tar.TypeReg, tar.TypeCont:
		header.Typeflag = tar.TypeReg
		if header.PAXRecords["GNU.sparse.size"] != "" || header.PAXRecords["GNU.sparse.realsize"] != "" {
			header.Typeflag = tar.TypeGNUSparse
		}
	case tar.TypeChar, tar.TypeBlock:
		// A user namespace can make only device 0:0, which overlayfs takes for a whiteout.
		header.Typeflag, header.Size = tar.TypeReg, 0
		if !strings.HasPrefix(name, "/dev/") { // a box has its own
			h.note(replacedDevice, "device nodes became empty files, such as %.200q: a rootless image cannot hold any", name)
		}
	default:
		return fmt.Errorf("tar entry type %q is not allowed in a layer", header.Typeflag)
	}

	// A program that ran as another user must not come to run as root.
	header.Mode &= 0o7777
	if !mapped(h.space.UIDs, header.Uid) {
		header.Uid, header.Mode = 0, header.Mode&^unix.S_ISUID
		h.noteFlattened(name)
	}
	if !mapped(h.space.GIDs, header.Gid) {
		header.Gid, header.Mode = 0, header.Mode&^unix.S_ISGID
		h.noteFlattened(name)
	}

	for attribute, value := range *xattrs(header) {
		switch {
		case attribute == "security.selinux": // the label of the machine that built the image
		case !storable(attribute, header.Typeflag):
			h.note(droppedXattr, "extended attributes were left out, such as %.100q of %.200q: a rootless image cannot hold them", attribute, name)
		case !h.mapsIDsIn(attribute, []byte(value)):
			h.noteFlattened(name)
		default:
			continue
		}
		delete(*xattrs(header), attribute)
	}
	return nil
}

func mapped(extents idmap.Extents, id int) bool {
	return id >= 0 && id < math.MaxUint32 && extents.Contains(uint32(id))
}

// mapsIDsIn reports whether every id inside an attribute's value exists here.
// The kernel refuses the value otherwise.
func (h *Host) mapsIDsIn(attribute string, value []byte) bool {
	const (
		namespacedCapabilitySize = 24 // ends with the uid of its namespace's root
		aclHeaderSize            = 4
		aclEntrySize             = 8 // tag, permissions, id
		aclUser, aclGroup        = 2, 8
	)
	number := binary.LittleEndian
	switch {
	case attribute == capabilityXattr && len(value) == namespacedCapabilitySize:
		return h.space.UIDs.Contains(number.Uint32(value[namespacedCapabilitySize-4:]))
	case (attribute == accessACL || attribute == defaultACL) && len(value)%aclEntrySize == aclHeaderSize:
		for entry := range slices.Chunk(value[aclHeaderSize:], aclEntrySize) {
			tag, id := number.Uint16(entry), number.Uint32(entry[4:])
			if tag == aclUser && !h.space.UIDs.Contains(id) || tag == aclGroup && !h.space.GIDs.Contains(id) {
				return false
			}
		}
	}
	return true
}
