// Package stack runs a plan. What a stack consists of is read from the labels of its boxes each time, and
// every step can be done again, so a command that was killed is finished by running it once more.
package stack

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"kern/kern-compose/internal/plan"
	"kern/kern-compose/internal/project"
	"kern/lib/boxstore"
	"kern/lib/cli"
	"kern/lib/volume"
)

// A Stack is the boxes, the pod and the volumes of one project.
type Stack struct {
	*project.Project
	Store boxstore.Store

	Report  io.Writer    // gets a line for each box that is dealt with
	OnStart func(Member) // if any, is called for each box that has started or was found running

	waitLimit time.Duration
	waitsFrom time.Time

	lock    *os.File
	changes changes
	mu      sync.Mutex // for Report
}

// Open returns a project's stack, which need not exist yet.
func Open(p *project.Project) (*Stack, error) {
	store, err := boxstore.Open()
	return &Stack{Project: p, Store: store, Report: os.Stdout}, err
}

// CheckOwner keeps two folders of one name from replacing each other's boxes and deleting each other's data.
// A folder that is gone has been moved, and a name that was chosen is taken as meant.
func (s *Stack) CheckOwner() error {
	here, err := os.Stat(s.Dir)
	if err != nil || !s.NamedAfterDir {
		return nil
	}
	holdings := map[string]string{}          // one thing of each folder
	volumes, _ := volume.List(s.Store.State) // what uses them reports it
	for _, v := range volumes {
		if v.Labels[ProjectLabel] == s.Name {
			holdings[v.Labels[folderLabel]] = "volume " + v.Name
		}
	}
	boxes, _ := s.Store.List() // as above
	for _, member := range s.membersOf(boxes) {
		holdings[member.Spec.Labels[folderLabel]] = "box " + member.Name
	}
	for folder, thing := range holdings {
		if there, err := os.Stat(folder); err == nil && !os.SameFile(here, there) {
			return &cli.Hinted{
				Err:  fmt.Errorf("the stack %s, with the %s, belongs to the folder %s", s.Name, thing, folder),
				Hint: fmt.Sprintf("give this one a name of its own with name: in its file, or act on that one with -p %s", s.Name),
			}
		}
	}
	return nil
}

func (s *Stack) folder() string { return plan.Folder(s.Store.State, s.Name) }

func (s *Stack) report(name, event string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprintln(s.Report, name, event)
}

// locksFile has a byte to lock for each stack. It is never removed, so that down needs no room on the disk.
const locksFile = ".locks"

// Lock waits until no other command is changing the stack, nor any program that a killed one had started.
func (s *Stack) Lock() (err error) {
	if dir := filepath.Dir(s.folder()); s.lock == nil {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		} else if s.lock, err = os.OpenFile(filepath.Join(dir, locksFile), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
			return err
		}
		signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE) // a reader of the report who leaves must not cut the change short
	}
	if err = s.setLock(unix.F_OFD_SETLK, unix.F_WRLCK); err == unix.EAGAIN {
		cli.Notice("waiting for another command that is changing the stack %s", s.Name)
		err = s.setLock(unix.F_OFD_SETLKW, unix.F_WRLCK)
	}
	return os.NewSyscallError("locking the stack", err)
}

// Unlock lets other commands go on while this one only watches.
func (s *Stack) Unlock() {
	_ = s.setLock(unix.F_OFD_SETLK, unix.F_UNLCK) // exiting does so too
}

func (s *Stack) setLock(command int, kind int16) (err error) {
	hash := fnv.New64a()
	hash.Write([]byte(s.Name))
	for err = unix.EINTR; err == unix.EINTR; {
		err = unix.FcntlFlock(s.lock.Fd(), command, &unix.Flock_t{Type: kind, Start: int64(hash.Sum64() >> 2), Len: 1})
	}
	return err
}

// Members returns the stack's boxes, by service and number.
func (s *Stack) Members() []Member { return s.membersOf(s.boxes()) }

func (s *Stack) boxes() []*boxstore.Box {
	boxes, damage := s.Store.List()
	cli.Report(damage)
	return boxes
}

func (s *Stack) membersOf(boxes []*boxstore.Box) (members []Member) {
	for _, box := range boxes {
		if member := (Member{box}); member.Stack() == s.Name {
			members = append(members, member)
		}
	}
	slices.SortStableFunc(members, func(a, b Member) int {
		return cmp.Or(strings.Compare(a.Service(), b.Service()), a.Number()-b.Number())
	})
	return members
}

// reread returns a box as it is now.
func (s *Stack) reread(ref string) (Member, error) {
	box, err := s.Store.Find(ref)
	if err == nil {
		box.Close()
	}
	return Member{box}, err
}

// allOf reports every error but the last, which it returns.
func allOf(errs []error) (last error) {
	for _, err := range errs {
		if err != nil && !errors.Is(err, last) {
			cli.Report(last)
			last = err
		}
	}
	return last
}
