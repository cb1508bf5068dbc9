package launch

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"kern/lib/boxroot"
	"kern/lib/boxspec"
	"kern/lib/idmap"
	"kern/lib/sandbox"
	"kern/lib/state"
	"kern/lib/step"
)

// hostname is the same for every step, since builds write it into files.
const hostname = "kern-build"

var available = sync.OnceValues(idmap.Available)

func (b *Box) run(ctx context.Context, output *os.File) error {
	config, err := b.configure()
	if err != nil {
		return err
	}
	config.Stdio = sandbox.Stdio{In: sandbox.Null, Out: int(output.Fd()), Err: int(output.Fd())}
	config.Notify = func(line string) { fmt.Fprintln(output, "kern:", line) }
	box, err := begin(b.Network, config)
	if err != nil {
		return err
	}
	defer box.Close()
	box.MapIDs(config.Spec.IDs)
	if err := box.Run(config); err != nil {
		return err
	}
	if box.AwaitStart(); b.Followed {
		defer beginAhead(b.Network, config)()
	}
	killed := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		box.Kill(sandbox.FaultKilled, unix.SIGKILL)
		close(killed)
	})
	outcome := box.Wait()
	if !stop() {
		<-killed
	}
	switch {
	case outcome.Err != nil:
		return outcome.Err
	case outcome.Fault != "":
		return fmt.Errorf("exit code %d, with the sandbox fault %s", outcome.Code, outcome.Fault)
	case outcome.Code != 0:
		return fmt.Errorf("exit code %d", outcome.Code)
	}
	return nil
}

func (b *Box) configure() (config sandbox.Config, err error) {
	pool, err := available()
	if err != nil {
		return config, err
	}
	id := boxspec.NewID()
	spec := &boxspec.Spec{
		ID: id, Name: id, Hostname: hostname, Image: "the stage", Process: b.Process, Mounts: b.Tmpfs, Hosts: b.Hosts,
		HostNet: b.Network == Host, Limits: boxspec.DefaultLimits, IDs: pool.Map(idmap.Owner{}),
		// New privileges are allowed, for sudo.
		Confinement: boxspec.Confinement{Capabilities: boxspec.DefaultCapabilities},
	}
	if b.Network == Outbound {
		spec.Net = new(boxspec.Net)
	}
	if spec.IDs.Single() { // so that the one id is the user's
		spec.IDs = pool.Map(b.Process.User.Owner)
	}
	config = sandbox.Config{Spec: spec, Dir: b.Dir, FolderFD: -1}
	if config.State, err = state.Open(); err != nil {
		return config, err
	}
	if config.Root, err = boxroot.Layers(config.State, b.Layers, spec.IDs); err != nil {
		return config, err
	}
	config.Root.Platform = b.Platform
	for i, loan := range b.Loans {
		if loan.Memory != nil {
			loan.Source = b.memoryFile(i)
		}
		config.Loans = append(config.Loans, loan.Loan)
	}
	config.Lend = func(l *step.List) { b.lend(l, config) }
	return config, nil
}

func (b *Box) memoryFile(loan int) string { return filepath.Join(b.Dir, "memory", strconv.Itoa(loan)) }

func (b *Box) lend(l *step.List, config sandbox.Config) {
	if slices.ContainsFunc(b.Loans, func(loan Loan) bool { return loan.Memory != nil }) {
		const what = "mount a tmpfs for secrets"
		l.Add(what, unix.SYS_MKDIRAT, unix.AT_FDCWD, filepath.Dir(b.memoryFile(0)), 0o700)
		l.Add(what, unix.SYS_MOUNT, "tmpfs", filepath.Dir(b.memoryFile(0)), "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=700")
	}
	for i, loan := range b.Loans {
		what := "prepare the mount on " + loan.Target
		if file := loan.Memory; file != nil {
			l.WriteFile(what, unix.AT_FDCWD, b.memoryFile(i), unix.O_CREAT|unix.O_EXCL, file.Mode, file.Content)
			if !config.Spec.IDs.Single() {
				l.Add(what, unix.SYS_FCHOWNAT, unix.AT_FDCWD, b.memoryFile(i), file.Owner.UID, file.Owner.GID, 0)
			}
		} else if loan.Overlay != nil {
			l.Add(what, unix.SYS_CHDIR, config.Root.Dir)
			l.Add(what, unix.SYS_MOUNT, "overlay", loan.Overlay.Dir, "overlay", 0, loan.Overlay.Options)
		}
	}
}
