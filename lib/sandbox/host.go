package sandbox

import (
	"errors"
	"os"
	"os/signal"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/cgroup"
	"kern/lib/landlock"
	"kern/lib/limit"
	"kern/lib/procfs"
	"kern/lib/step"
)

// RunOnHost starts a command with limits and no box. It keeps the caller's
// descriptors, terminal and process group. With any writable paths, it can write nowhere else.
// The caller must start no other children from here on, since all are taken to be the command's.
func RunOnHost(command *boxspec.Process, limits boxspec.Limits, writable []string) (p *Process, err error) {
	enforcer, err := limit.New(limits, false)
	if err != nil {
		return nil, err
	}
	p = &Process{spec: command, onHost: true}
	bystanders.pids = procfs.Host.Descendants(os.Getpid())
	if err := p.startOnHost(enforcer, writable); err != nil {
		return nil, errors.Join(err, enforcer.Group().Remove())
	}
	go func() { // orphans come here, and would count as tasks until they are reaped
		for err := error(nil); err != unix.ECHILD; {
			_, err = unix.Wait4(-1, nil, 0, nil)
		}
	}()
	return p, nil
}

// bystanders are the processes that the launcher had below it before the command,
// such as the tee that a shell starts for >(tee log) before it executes kern.
var bystanders struct {
	sync.Mutex
	pids []int
}

// commandProcesses lists all that the launcher, a subreaper, has started.
func commandProcesses() []int {
	bystanders.Lock()
	defer bystanders.Unlock()
	// The number of one that has ended may be given to one of the command's.
	bystanders.pids = slices.DeleteFunc(bystanders.pids, func(pid int) bool { return unix.Kill(pid, 0) == unix.ESRCH })
	return procfs.Host.Descendants(os.Getpid(), bystanders.pids...)
}

func (p *Process) startOnHost(enforcer *limit.Enforcer, writable []string) error {
	if enforcer.Watches() && !procfs.ListsChildren() {
		return errors.New("without a cgroup, kern run needs a kernel with CONFIG_PROC_CHILDREN; " + enforcer.By.Lack)
	}
	proc, err := procfs.OpenHost()
	if err != nil {
		return err
	}
	p.procDir = step.Slot(proc)
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	if err := p.prepare(enforcer, cgroup.Group.OpenLeaf); err != nil {
		return err
	}

	child := step.NewList(16, false)
	child.Add("", unix.SYS_SET_TID_ADDRESS, &p.settingUp)
	enforcer.PlanWatchable(child)
	if len(writable) > 0 {
		child.Add("forbid new privileges", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		landlock.Plan(child, writable, append(streamFiles(), dataSinks...))
	}
	for _, s := range []unix.Signal{unix.SIGHUP, unix.SIGINT} {
		if signal.Ignored(s) { // as under nohup
			const ignore = 1
			child.Add("", unix.SYS_RT_SIGACTION, int(s), &[4]uint64{ignore}, 0, 8)
		}
	}
	child.UnblockSignals()
	planExec(child, p.spec, directly)

	k := p.newKeeper()
	k.Spawn("start the command", unix.CLONE_VM, p.cgroupFD, child, p.pidfd())
	leaveGroup(k)
	p.planWatch(k)
	k.Raise("", p.ended)
	p.lists = []*step.List{k, child}
	return p.startKeeper(0)
}

// streamFiles are the paths of stdout and stderr where those have one, so that >/dev/stderr works.
func streamFiles() (paths []string) {
	for _, stream := range []string{"/proc/self/fd/1", "/proc/self/fd/2"} {
		info, err := os.Stat(stream)
		if path, _ := os.Readlink(stream); err == nil && !info.IsDir() {
			if named, err := os.Stat(path); err == nil && os.SameFile(info, named) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

const enderName = "kern-ender"

// planAbandonment makes the keeper a Go program if the launcher has been killed, to end what nobody watches any more.
func (p *Process) planAbandonment(k *step.List) {
	k.SkipIfZero(&p.watched[watchLauncher].Revents, 2)
	k.Add("", unix.SYS_PRCTL, unix.PR_SET_CHILD_SUBREAPER, 1)
	k.Add("", unix.SYS_EXECVE, "/proc/self/exe", k.Strings([]string{enderName, string(p.limits.Group())}), k.Strings(nil)).TolerateAll()
}

// endPatience bounds the wait for a process that is stuck in the kernel.
const endPatience = 5 * time.Second

// endDescendants kills all that the caller, a subreaper, has started, and removes their cgroup.
func endDescendants(group cgroup.Group) {
	if group != "" {
		_ = group.Kill() // which reaches set-uid programs too; the loop does the rest
	}
	for deadline := time.Now().Add(endPatience); time.Now().Before(deadline); time.Sleep(100 * time.Microsecond) {
		for pid := 1; pid > 0; {
			pid, _ = unix.Wait4(-1, nil, unix.WNOHANG, nil)
		}
		left := false
		for _, pid := range commandProcesses() {
			left = unix.Kill(pid, unix.SIGKILL) != unix.EPERM || left
		}
		if !left && group.Remove() == nil {
			return
		}
	}
}
