package main

import (
	"regexp"
	"strings"
	"testing"

	"kern/lib/kerntest"
)

const stack = "-l " + stackLabel + "="

func TestTheLiveList(t *testing.T) {
	s := setUp(t, `box web `+stack+`shop -p 80 -m 256m --health-cmd true --health-interval 100ms -- httpd -f
		box db `+stack+`shop --health-cmd 'echo no route; false' --health-interval 100ms --health-retries 1 -- sleep 600
		box busy -- sh -c 'sleep 600 & sleep 600 & while :; do :; done'
		box big -- sh -c 'dd if=/dev/zero bs=40M | sleep 600'
		box crashed -- sh -c 'exit 3'`).open("kern top")
	s.shows(`^\[1 Boxes\] 2 Images  3 Volumes  4 Profiles +4/5 up`, `NAME↑ +STATUS +HEALTH +CPU +MEMORY +TASKS +PORTS$`,
		`^no stack · 2/3 up`, `^> big +up <1m .* 4\d\.\dM .*[▇█]{2} +3$`, `^  busy +up <1m +[1-9][\d.]*% [▁-█]{2}.* 3$`, `^  crashed +exit 3$`,
		`^stack shop · 2/2 up`, `^  db +up <1m +unhealthy`, `^  web +up <1m +healthy .* \d+:80$`, `q quit$`)
	s.press("End").shows(`^> web`, `4?/5 web`, `busybox  httpd -f`, `^127.0.0.1:\d+->80/tcp · memory cap 256M`)
	s.press("Up").shows(`^probe: no route`)

	// What happens elsewhere shows unasked, and the cursor stays with its box.
	s.Shell(`kern rm -f big; kern stop -t 0 busy; kern start busy; kern box --image busybox -d added -- sleep 600`).Exits(0)
	s.lacks("big").shows(`^  added +up`, `^  busy +up <1m +[1-9][\d.]*%`, `^> db`)
	front := s.Start(s.Command("kern", "box", "front", "--image", "busybox", "--", "sleep", "600"))
	s.shows(`^  front +up .* 1$`)
	front.Process.Kill()
	s.lacks("front")
	// A killed supervisor records nothing.
	s.Shell(`parent() { ps -o ppid= $1; }; kill -KILL $(parent $(parent $(kern inspect -f '{{.State.Pid}}' added)))`).Exits(0)
	s.shows(`added +exit 137`)
	if raw := s.quit(); !strings.Contains(raw, "\x1b[31m") {
		t.Errorf("nothing is red in %q", raw)
	}
}

func TestSortingAndFiltering(t *testing.T) {
	s := setUp(t, `box alpha -- sleep 600; box beta -- sh -c 'dd if=/dev/zero bs=20M | sleep 600'
		box gamma `+stack+`shop -- sh -c 'while :; do :; done'; box ended -- true; kern wait ended`).open("kern top --sort memory")
	s.shows(`MEMORY↓`, `^> beta`, `^  alpha`, `^  ended`)
	s.press("Left").shows(`CPU↓`, `^> gamma`, `alpha`)
	s.press("<", "<", "<", "r").shows(`NAME↓`, `^> gamma`, `ended`, `beta`, `alpha`)
	s.press("a").lacks("ended").press("a").shows("ended")
	s.press("/", "SHOPx").shows(`No box matches`, `^Filter: SHOPx`)
	s.press("BSpace", "Enter").shows(`^> gamma`, `filter: SHOP`).lacks("alpha")
	s.press("Escape").shows(`beta`, `alpha`)
	s.press("/", "busybox exit", "Enter").shows(`^> ended`).lacks("alpha|gamma")
	s.press("q").shows("^exit code 0")
}

func TestActionsOnBoxes(t *testing.T) {
	s := setUp(t, `box keep -- sleep 600; box web -- sleep 600`).open("kern top").shows(`keep`, `web`)
	state := func() string { return s.Kern("inspect", "-f", "{{.State.Status}}", "web").Stdout }
	s.press("Down", "s").shows(`^Stop box web\? \[y/N\]`)
	s.press("Enter").lacks(`y/N`).press("d").shows(`^Kill and remove box web`).press("n").lacks(`y/N`)
	if state() != "running\n" {
		t.Fatal("a box was stopped without a yes")
	}
	s.press("p").shows(`^> web +paused`).press("p").shows(`^> web +up`)
	s.press("s", "y").shows(`^> web +exit 137`, `^stop web: done`)
	s.press("e").shows(`^box web is not running`)
	s.press("u").shows(`^> web +up`)

	s.press("e").shows(`/ #`).press(`echo on $(hostname) at $(stty size)`, "Enter").shows(`^on web at 24 80`)
	s.press("exit 4", "Enter").shows(`^> web +up`, `q quit$`)

	// The answer is for the box that was asked about, though another has its name and its place by then.
	s.press("d").shows(`^Kill and remove box web`)
	s.Shell(`kern rm -f web; kern box web --image busybox -d -- true; kern wait web`).Exits(0)
	s.shows(`^. web +exit 0`).press("y").shows(`^remove web: done`) // the cursor has left if a listing came between the two
	if state() != "exited\n" {
		t.Fatal("the wrong box was removed")
	}
	s.press("Down", "d").shows(`^Remove box web`).press("y").lacks(`web +exit`)
	s.Kern("ps", "-a", "--format", "{{.Names}} {{.State}}").Prints("keep running")
}

func TestTheOtherTabs(t *testing.T) {
	s := setUp(t, `box db -v data:/data -- sleep 600; kern volume create spare; kern config add vcpu:heavy --cpus 1.5`)
	s.Load("unused:v2", map[string]any{"Cmd": []string{"true"}}, kerntest.Busybox(t)).Exits(0)
	s.open("kern top").press("Tab").shows(`\[2 Images\]`, `^> busybox:latest +[0-9a-f]{12} +\d\.\dM`, `^  unused:v2`)
	s.press("j", "d").shows(`^Remove image unused:v2\?`).press("y").lacks(`unused:v2 `)
	s.press("3").shows(`^> data +<1m ago db$`, `^  spare`)
	s.press("d", "y").shows(`^volume data is in use by db`)
	s.press("j", "d").shows(`^Remove volume spare, with its data\?`).press("y").lacks(`spare `)
	s.press("4").shows(`^> vcpu:heavy +host +cpus=1.5`)
	s.press("d", "y").shows(`No profiles`)
	s.Shell(`kern images -q | wc -l; kern volume ls -q; kern config list --json`).Prints("1", "data", "[]")
	s.WriteFile(".config/kern/kern.toml", "[[vcpu]\n", 0o644)
	s.shows(`kern.toml`)
	s.press("?").shows(`open a shell`).press("x", "Tab").shows(`\[1 Boxes\]`, `^> db`)
}

func TestFollowingALog(t *testing.T) {
	s := setUp(t, `mkfifo pipe; box talker -v ./pipe:/pipe -- sh -c 'seq 5000; echo oops >&2; while :; do cat /pipe; done'`).open("kern top")
	s.shows(`^> talker`).press("l").shows(`^Log of talker · following`, `^4999$`, `^5000$`).shows(`^oops$`)
	s.Shell(`printf '%0100d\r\nunfinished' 7 >pipe`).Exits(0)
	s.shows(`^0{80}\n0{19}7\nunfinished$`)
	s.press("PageUp").shows(`scrolled back`, `^4970$`).lacks(`unfinished`)
	s.press("End").shows(`following`, `^unfinished$`)
	s.press("q").shows(`^> talker`)
	follower := func() bool {
		return s.Shell(`pgrep -f "kern-logs .*$(kern ps -q)"`).Code == 0
	}
	kerntest.Eventually(t, "kern logs ends with its view", func() bool { return !follower() })
	s.press("Enter").shows(`^unfinished$`)
	s.Kern("stop", "talker").Exits(0)
	s.shows(`^Log of talker · ended`, `^unfinished$`)
}

func TestNothingOfABoxActsOnTheTerminal(t *testing.T) {
	const text = "\x1b]0;MARK\a\x1b]52;c;MARK\a\x1b[31337m\x1bPMARK\x1b\\\u009b31337m\u202e\x0e\x1bc"
	s := setUp(t, `box rude -l "`+stackLabel+`=$1" --health-cmd "printf %s '$1'; false" --health-interval 100ms --health-retries 1 \
			-- sh -c 'printf "%s\2350;MARK\n\033[1;32mgreen\033[0m\n" "$0"; sleep 600' "$1"
		kern volume create --label "note=$1" data`, text).open("kern top").resize(200, 24)
	const escaped = `\\x1b\]0;MARK\\a`
	s.shows(`^stack `+escaped, `^probe: `+escaped)
	s.press("l").shows(`^`+escaped, `^green$`).press("q", "3").shows(`^note=` + escaped)
	raw := s.quit()
	for _, part := range []string{"\x1b]0;MARK", "\x1b]52", "\x1b[31337", "\x1bPMARK", "\u009b", "\x9d0;", "\u202e", "\x0e", "\x1bc"} {
		if strings.Contains(raw, part) {
			t.Errorf("%q reached the terminal", part)
		}
	}
}

func TestSizesAndNoColour(t *testing.T) {
	s := setUp(t, `for n in $(seq -w 40); do box box$n `+stack+`日本語$((10#$n / 10)) --health-cmd true -- sleep 600; done
		box "z$(printf %060d 0)" -- false`).open("NO_COLOR=1 kern top")
	s.shows(`^stack 日本語0 · 9/9 up`, `^> box01`, `1/41 box01`).lacks(`box40`)
	s.press("End").shows(`^  box40`, `^> z0+… +exit 1`, `q quit\n\z`).lacks(`box01`)
	s.resize(220, 60).shows(`PORTS +IMAGE$`, `^  box01 .* busybox$`, `^> z0+`, `q quit\n\z`)
	s.resize(50, 8).shows(`\A\[1 Boxes\]`, `^  NAME`, `^> z0+`, `sort.*\n\z`)
	for _, keys := range [][]string{{"Up"}, {"?", "x"}, {"d", "n"}, {"l", "Up", "q"}} {
		s.resize(1, 1).press(keys...).resize(3, 2).press(keys...).shows(`^←→…`)
	}
	s.resize(80, 24).shows(`\A\[1 Boxes\]`, `^> box`, `q quit\n\z`)
	s.resize(20, 5).resize(80, 24).shows(`\A\[1 Boxes\]`, `^> box`, `q quit\n\z`)
	if colour := regexp.MustCompile(`\x1b\[([\d;]*;)?([349][0-8]|10[0-7])([;:][\d;:]*)?m`).FindString(s.quit()); colour != "" {
		t.Errorf("%q is a colour", colour)
	}
}

func TestMistakes(t *testing.T) {
	s := setUp(t, "")
	s.Kern("top").Refuses("needs a full terminal", "kern stats --json")
	s.Kern("top", "--sort", "age").Refuses(`no column "age"`)
	s.Kern("top", "web").Refuses("--filter web")
	s.open("kern top").shows(`No boxes`).press("d", "s", "e", "l", "End", "q").shows("^exit code 0")
}
