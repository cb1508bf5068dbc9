package main

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestTheTerminalIsSizedBeforeTheCommandStarts(t *testing.T) {
	l := user(t)
	cmd := l.Command("bash", "-c", "for n in {1..50}; do kern box --image busybox -it -- stty size; done | sort | uniq -c | xargs")
	l.StartOnTerminal(cmd, 33, 101).Finish().Prints("50 33 101")
}

func TestAnInteractiveShell(t *testing.T) {
	l := user(t)
	box := l.StartOnTerminal(l.boxCommand("-it", "-u", "nobody", "--", "sh"), 33, 101).Await("$ ")
	box.Type("echo $(tty) $TERM >/dev/tty; echo re''opened >/dev/stdout\r").Await("/dev/pts/0 xterm").Await("reopened")
	box.Type("until [ \"$(stty size)\" = '40 90' ]; do sleep 0.01; done; echo re''sized\r").Resize(40, 90)
	box.Await("resized")
	box.Type("sh -c \"echo sl''eeping; exec sleep 100\"\r").Await("sleeping").Type("\x03").Await("^C")
	box.Type("exit 5\r").Finish().Exits(5)

	modes, err := unix.IoctlGetTermios(int(box.Terminal.Fd()), unix.TCGETS)
	if err != nil || modes.Lflag&unix.ICANON == 0 {
		t.Errorf("the caller's terminal is left raw: %v", err)
	}
}

func TestControlCEndsAProgramWithNoHandler(t *testing.T) {
	l := user(t)
	for _, flags := range []string{"-it", "-t", "-i"} {
		cmd := l.boxCommand(flags, "--", "awk", `BEGIN { print "ready"; fflush(); while (1) ; }`)
		l.StartOnTerminal(cmd, 24, 80).Await("ready").Type("\x03").Finish().Exits(130)
	}
}

func TestATerminalWithPipedInputDoesNotHang(t *testing.T) {
	l := user(t)
	l.Shell(`printf 'no newline' | kern box --image busybox -it -- sh -c 'cat >/f; echo; wc -c </f' | tail -1`).Prints("10\r")
	l.Shell(`echo 'exit 4' | kern box --image busybox -it -- sh`).Exits(4)
	l.Shell(`echo true | kern box --image busybox -it -- sh`).Exits(0)
	l.Shell(`echo unread | kern box --image busybox -t -- cat`).Prints()
}

func TestWithoutTheFlagTheCallerTerminalIsOutOfReach(t *testing.T) {
	l := user(t)
	cmd := l.boxCommand(shell("test -t 0 || test -t 1 || test -t 2 || (echo >/dev/tty) 2>/dev/null || echo none", "-i")...)
	l.StartOnTerminal(cmd, 24, 80).Finish().Prints("none")
}
