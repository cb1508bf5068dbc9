package sandbox

import (
	"encoding/binary"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/step"
)

// A goBetween is a program that is executed in the command's place, and then
// executes it. Its arguments are the command's path and then the command's own.
// If that fails it writes a step.Report with goBetweenIndex to reportFD.
type goBetween int

const (
	directly goBetween = iota
	throughTrampoline
	throughInit
)

const (
	reportFD       = 3
	trampolineFD   = 4
	goBetweenIndex = 0xffff

	// initPath is where --init finds kern-init, and InitName is what it is called there.
	initPath = "/dev/init"
	InitName = "kern-init: PID 1"
)

// ReportExec is how kern-init, as a go-between, tells the launcher whether it could execute the command.
func ReportExec(errno unix.Errno) {
	report := binary.NativeEndian.AppendUint16([]byte{0xff, 0xff}, uint16(errno))
	_, _ = unix.Write(reportFD, report) // a launcher that has gone needs no telling
}

// HideReports keeps a go-between's child from inheriting the launcher's pipe.
func HideReports() { unix.CloseOnExec(reportFD) }

// planExec searches PATH as execvp does. The last candidate's error ends the list.
func planExec(l *step.List, process *boxspec.Process, via goBetween) {
	what := "execute " + process.Args[0]
	args, env := l.Strings(process.Args), l.Strings(process.Env)
	candidates := commandPaths(process)
	for i, candidate := range candidates {
		var attempt *step.Step
		if via == directly {
			attempt = l.Add(what, unix.SYS_EXECVE, candidate, args, env)
		} else {
			attempt = l.Add(what, unix.SYS_FACCESSAT2, unix.AT_FDCWD, candidate, unix.X_OK, unix.AT_EACCESS).Skipping(1)
		}
		if i < len(candidates)-1 {
			attempt.Tolerate(unix.ENOENT, unix.ENOTDIR, unix.EACCES)
		}
		switch via {
		case throughTrampoline:
			l.Add("start the command", unix.SYS_EXECVEAT, trampolineFD, "", append(l.Strings([]string{candidate})[:1], args...), env, unix.AT_EMPTY_PATH)
		case throughInit:
			l.Add("start kern-init", unix.SYS_EXECVEAT, unix.AT_FDCWD, initPath, append(l.Strings([]string{InitName, candidate})[:2], args...), l.Strings(initEnv(process.Env)), 0)
		}
	}
}

// InitEnvPrefix marks the command's variables, so that none of them steers kern-init's own runtime.
const InitEnvPrefix = "BOX_"

func initEnv(env []string) []string {
	marked := []string{"GOMAXPROCS=1"}
	for _, variable := range env {
		marked = append(marked, InitEnvPrefix+variable)
	}
	return marked
}

func isExecAttempt(s *step.Step) bool {
	return s.Call() == unix.SYS_EXECVE || s.Call() == unix.SYS_FACCESSAT2
}

func commandPaths(process *boxspec.Process) []string {
	command := process.Args[0]
	if strings.Contains(command, "/") {
		return []string{command}
	}
	var paths []string
	for dir := range strings.SplitSeq(process.Getenv("PATH"), ":") {
		paths = append(paths, path.Join(dir, command))
	}
	return paths
}
