package step

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Message is a note with descriptors, which steps fill in before it is sent.
type Message struct {
	header unix.Msghdr
	rights []byte
}

// NewMessage returns a message with room for count descriptors.
func NewMessage(note string, count int) *Message {
	m, text := &Message{rights: unix.UnixRights(make([]int, count)...)}, []byte(note)
	m.header = unix.Msghdr{
		Iov: &unix.Iovec{Base: &text[0], Len: uint64(len(text))}, Iovlen: 1,
		Control: &m.rights[0], Controllen: uint64(len(m.rights)),
	}
	return m
}

// FD is the place of descriptor n.
func (m *Message) FD(n int) *Slot { return (*Slot)(unsafe.Pointer(&m.rights[unix.CmsgLen(4*n)])) }

// Send adds a step that sends a message.
func (l *List) Send(socket int, m *Message) { l.Add("", unix.SYS_SENDMSG, socket, &m.header, 0) }
