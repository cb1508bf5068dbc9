package kerntest

import "os/exec"

// StopBoxesAtEnd keeps the login's detached boxes from outliving the test.
func (l *Login) StopBoxesAtEnd() {
	stop := l.Command("kern", "stop", "--all", "-t", "0")
	stop = &exec.Cmd{Path: stop.Path, Args: stop.Args, Env: stop.Env, SysProcAttr: stop.SysProcAttr} // the test's context ends first
	l.t.Cleanup(func() { stop.Run() })
}
