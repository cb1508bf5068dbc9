package stack

import (
	"context"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"kern/kern-compose/internal/plan"
	"kern/lib/argfile"
	"kern/lib/boxspec"
)

// A OneOff is how a box of kern compose run differs from those of its service.
type OneOff struct {
	Name                string
	Flags               []string        // of kern box
	Mounts              []boxspec.Mount // each in place of the service's at its path
	Entrypoint, Command []string        // nil for the service's
	Ports, Aliases      bool            // it has the service's
}

// Run starts what a service needs, and then replaces this program by a box of it. The caller has the lock and the images.
func (s *Stack) Run(ctx context.Context, p *plan.Stack, service *plan.Service, o OneOff) error {
	service.Boxes = nil
	if _, err := s.Up(ctx, p, UpOptions{NoRecreate: true, onlyAdd: true}); err != nil {
		return err
	}
	s.Unlock()
	image, err := s.inspect(service)
	if err != nil {
		return err
	}
	b := &blueprint{Service: service, box: o.Name, image: image}
	if b.box == "" {
		b.box = plan.BoxName(s.Name, service.Name, "run-"+boxspec.NewID())
	}
	if b.Mounts = slices.Concat(o.Mounts, b.Mounts); o.Entrypoint != nil {
		b.Entrypoint, b.Command = o.Entrypoint, nil
	}
	if o.Command != nil {
		b.Command = o.Command
	}
	for i := range b.Attachments {
		if b.Attachments[i].Address = ""; !o.Aliases { // the service's own box may have them
			b.Attachments[i].Aliases = nil
		}
	}
	if err := b.settleMounts(nil, s.storedMounts); err != nil {
		return err
	} else if err := checkNames([]*blueprint{b}, nil, s.boxes()); err != nil {
		return err
	}
	if o.Ports {
		if err := choosePorts([]*blueprint{b}, nil, nil); err != nil {
			return err
		}
	}
	args, err := argfile.New(s.boxArgs(b, o.Flags))
	if err != nil {
		return err
	}
	defer args.Close()
	if _, err := unix.FcntlInt(args.Fd(), unix.F_SETFD, 0); err != nil {
		return os.NewSyscallError("fcntl", err)
	}
	return Become("kern-box", "--args", strconv.Itoa(int(args.Fd())))
}
