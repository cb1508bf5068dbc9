package sandbox

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxroot"
	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/state"
)

// A spare is the part of a box that a holder has made ahead: a folder, and user,
// network, IPC and mount namespaces with the root, /dev and /sys in place. No process
// of a box comes from it, so the box is the caller's descendant as ever.
//
// It waits as one message in a socket of its holder, so only one start can receive it.
type spare struct {
	fds    [spareFDs]int
	folder string // among the scratch ones
	layers string // identifies those of the root

	awaitKeeper func() error
}

// The descriptors in the message.
const (
	spareUsers = iota
	spareNetwork
	spareIPC
	spareMounts
	spareFolder
	spareLeash // the end of a pipe; the holder makes the next spare once it is closed
	spareFDs
)

// The holder's descriptors.
const (
	holderSocket = iota // from which the spare is received
	holderOutlet
	holderSignals
	holderLock
)

// BriefLife is how long a box runs that does next to nothing. Work that would only slow such a box waits that long.
const BriefLife = 3 * time.Millisecond

// suitsSpare reports whether all that a spare has is the same for this box as for any other of its image.
func suitsSpare(spec *boxspec.Spec) bool {
	return !spec.ReadOnly && !spec.Durable() && !spec.Confinement.Nesting && !spec.ForeignNet()
}

// spareKey adds to a lender's key what mounts take from their maker, and which kern that is.
// An overlay reaches its layers with the groups and the security label of whoever mounted it.
func spareKey(lenderKey []byte, image string) []byte {
	key := append(lenderKey, " "+image+" "...)
	for _, path := range []string{"/proc/self/exe", "/proc/self/ns/mnt", "/"} {
		key = appendIdentity(key, path)
	}
	groups, _ := unix.Getgroups() // of itself
	for _, group := range groups {
		key = strconv.AppendInt(append(key, ' '), int64(group), 36)
	}
	filtered, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	label, _ := state.ReadFile("/proc/self/attr/current") // a host may have no security module
	return append(append(key, byte(filtered)), label...)
}

// layersIdentity changes if a layer is removed and unpacked again, though its path does not.
func layersIdentity(root *boxroot.Root) string {
	var identity []byte
	for _, layer := range root.Layers {
		var stat unix.Stat_t
		_ = unix.Stat(root.Dir+"/"+layer, &stat) // zeros are no layer that was ever mounted
		identity = binary.NativeEndian.AppendUint64(append(identity, layer...), stat.Ino)
		identity = binary.NativeEndian.AppendUint64(identity, uint64(stat.Ctim.Nano()))
	}
	return strconv.FormatInt(digest(identity), 36)
}

// takeSpare returns nil if none is ready.
func takeSpare(holder int) *spare {
	defer unix.Close(holder)
	if socket, err := unix.PidfdGetfd(holder, holderSocket, 0); err == nil {
		defer unix.Close(socket)
		if s := new(spare); s.receive(socket) {
			return s
		}
	}
	return nil
}

func (s *spare) receive(socket int) bool {
	note, rights := make([]byte, 64), make([]byte, unix.CmsgSpace(4*spareFDs))
	n, size, _, _, err := unix.Recvmsg(socket, note, rights, unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
	if err != nil || size == 0 {
		return false
	}
	header, data, _, _ := unix.ParseOneSocketControlMessage(rights[:size]) // which the kernel wrote
	fds, _ := unix.ParseUnixRights(&unix.SocketControlMessage{Header: header, Data: data})
	if copy(s.fds[:], fds) < spareFDs { // the caller is out of descriptors
		for _, fd := range fds {
			unix.Close(fd)
		}
		return false
	}
	s.folder, s.layers, _ = strings.Cut(string(note[:n]), " ")
	return true
}

// startKeeperInSpare does not wait, since nothing needs the keeper before Confirm.
func (b *Box) startKeeperInSpare() error {
	b.startedAt = time.Now()
	err := b.limits.Tuned(func() error {
		started := b.lists[0].BeginAfter(b.parent.join(), createKeeper, unix.CLONE_NEWPID|unix.CLONE_FILES)
		b.spare.awaitKeeper = func() (err error) {
			if b.keeperPID, b.keeperFD, err = started(); err == nil {
				b.isolateKeeper()
			}
			return err
		}
		return nil
	})
	if err != nil {
		b.closeOwn()
	}
	return err
}

// adoptSpare makes a spare's folder the box's own, and gives its lock to config, if the spare proves right.
func (b *Box) adoptSpare(config *Config) bool {
	if b.spare.layers != layersIdentity(config.Root) {
		return false
	}
	b.Own(*config)
	if unix.Rename(config.State.Path(boxstore.ScratchDir, b.spare.folder), config.Dir) != nil { // the holder has given up waiting
		return false
	}
	config.FolderFD = b.spare.fds[spareFolder]
	return true
}

// FreeHolder lets the next spare be made. For a brief box, the launcher's exit does.
func (b *Box) FreeHolder() {
	if b.spare != nil {
		b.own = slices.DeleteFunc(b.own, func(fd int) bool { return fd == b.spare.fds[spareLeash] })
		unix.Close(b.spare.fds[spareLeash])
	}
}
