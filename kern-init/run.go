package main

import (
	"io"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxlog"
	"kern/lib/boxroot"
	"kern/lib/boxstore"
	"kern/lib/cli"
	"kern/lib/sandbox"
	"kern/lib/step"
)

// A run is one life of the workload.
type run struct {
	*supervisor
	box     *sandbox.Box
	outputs []output
	fds     []int
	buffer  []byte
}

type output struct {
	fd     int
	stream boxlog.Stream
}

func (r *run) toEnd() sandbox.Outcome {
	root, err := boxroot.Reopen(r.hold.Store.State, r.spec)
	if err == nil {
		defer root.Close()
		err = r.start(root)
	}
	if err != nil {
		return sandbox.Outcome{Code: cli.ExitCode(err), Err: err}
	}
	if !r.box.AwaitStart() {
		return r.box.Wait()
	}
	if r.spec.Process.Terminal {
		r.input, _ = r.box.Terminal()
		r.outputs = []output{{r.input, boxlog.Stdout}}
	}
	if err = r.publisher.Attach(r.spec, r.box.PIDFD(), r.box.Addresses()); err == nil {
		err = r.hold.Started(r.spec, &r.status, r.box.Identity(), r.box.Enforcement())
	}
	if err != nil {
		r.box.Abort()
		return sandbox.Outcome{Code: cli.ExitFailed, Err: err}
	}
	if r.ready != nil {
		r.box.GiveNotices()
		r.ready()
		r.ready = nil
	}
	defer r.box.KillAfter(r.spec.Timeout)()
	defer r.checkHealth()()
	r.running = r.box
	r.watch()
	r.input, r.running = -1, nil
	return r.box.Wait()
}

func (r *run) start(root *boxroot.Root) (err error) {
	config := sandbox.Config{
		Spec: r.spec, Root: root, State: r.hold.Store.State, Dir: r.hold.Dir, FolderFD: r.hold.FolderFD,
		Stdio: sandbox.Stdio{In: sandbox.Null, Size: unix.Winsize{Row: 24, Col: 80}},
	}
	if !r.spec.Durable() {
		config.NameLink = r.hold.Store.OwnNameLink(r.spec)
	}
	if !r.spec.Process.Terminal {
		if err := r.openPipes(&config.Stdio); err != nil {
			return err
		}
		config.Rescue = func(keeper *step.List) {
			for _, out := range r.outputs {
				r.log.PlanRescue(keeper, out.fd, out.stream)
			}
		}
	}
	started := make(chan struct{})
	defer close(started)
	config.Notify = func(line string) {
		<-started // r.box is set
		r.notify(config.Stdio.Err, line)
	}
	r.box, err = sandbox.Start(config)
	return err
}

// notify puts a line in the log by way of the box's own stderr. It waits for room there only while the box runs.
func (r *run) notify(stderr int, line string) {
	if r.spec.Process.Terminal {
		_, stderr = r.box.Terminal()
	}
	fds := append(r.box.EndFDs(), unix.PollFd{Fd: int32(stderr), Events: unix.POLLOUT})
	if step.Poll(fds); fds[len(fds)-1].Revents&unix.POLLOUT != 0 {
		_, _ = unix.Write(stderr, []byte("kern: "+cli.Printable(line)+"\n")) // the box may be ending
	}
}

func (r *run) openPipes(stdio *sandbox.Stdio) error {
	for stream, theirs := range []*int{&stdio.In, &stdio.Out, &stdio.Err} {
		if stream == unix.Stdin && !r.spec.Service.OpenStdin {
			continue
		}
		readEnd, writeEnd, err := sandbox.OpenPipe()
		if err != nil {
			return err
		}
		if r.fds = append(r.fds, readEnd, writeEnd); stream == unix.Stdin {
			*theirs, r.input = readEnd, writeEnd
		} else {
			*theirs, r.outputs = writeEnd, append(r.outputs, output{readEnd, boxlog.Stream(stream)})
		}
	}
	return nil
}

// watch sleeps in one poll until the box writes, a client asks or the box ends.
func (r *run) watch() {
	ends, own := r.box.EndFDs(), r.ownFDs()
	fds := append(ends, own...)
	for _, out := range r.outputs {
		fds = append(fds, unix.PollFd{Fd: int32(out.fd), Events: unix.POLLIN})
	}
	for settled := false; !sandbox.HasEnded(fds); {
		if settled {
			step.Poll(fds)
		} else if step.PollFor(fds, settlingTime); !slices.ContainsFunc(fds, func(fd unix.PollFd) bool { return fd.Revents != 0 }) {
			settled = true
			unmapCode()
		}
		for i, out := range r.outputs {
			if fds[len(ends)+len(own)+i].Revents != 0 {
				r.logSome(out)
			}
		}
		if r.attend(fds[len(ends):]) {
			go sandbox.Stop(r.box.PIDFD(), r.spec.StopSignal, r.spec.StopTimeout, nil)
		}
	}
	// The first time makes room for the notices, one of which may be waiting for it.
	r.logRest()
	if r.spec.Net != nil {
		r.box.FlushNotices()
		r.logRest()
	}
}

func (r *run) logRest() {
	for _, out := range r.outputs {
		if r.spec.Process.Terminal {
			_, err := io.Copy(r.log, r.box.Output(out.fd))
			r.noteLogError(err)
		} else if waiting, _ := unix.IoctlGetInt(out.fd, unix.TIOCINQ); waiting > 0 {
			r.logSome(out)
		}
	}
}

// logSome logs what is waiting. If the log cannot take it, as on a full disk, it
// is dropped: the alternative is to freeze the service at its next line.
func (r *run) logSome(out output) {
	var err error
	if !r.spec.Process.Terminal {
		if err = r.log.Splice(out.fd, out.stream); err == nil {
			return
		}
	}
	if r.buffer == nil {
		r.buffer = make([]byte, 16<<10)
	}
	if waiting, _ := unix.IoctlGetInt(out.fd, unix.TIOCINQ); waiting > 0 {
		if n, _ := unix.Read(out.fd, r.buffer); n > 0 && err == nil {
			_, err = r.log.Write(r.buffer[:n])
		}
	}
	r.noteLogError(err)
}

func (r *run) noteLogError(err error) {
	if err != nil && r.status.LogError == "" {
		r.update(func(status *boxstore.Status) {
			status.LogError = time.Now().UTC().Format(time.RFC3339) + ": " + err.Error()
		})
	}
}

// close readies the supervisor for another run.
func (r *run) close() {
	if r.box != nil {
		r.box.Close()
	}
	for _, fd := range r.fds {
		unix.Close(fd)
	}
	r.input = -1
}
