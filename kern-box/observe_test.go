package main

import (
	"testing"

	"kern/lib/kerntest"
)

func TestListing(t *testing.T) {
	l := user(t)
	l.Shell("kern ps --json; kern ps | xargs").Prints("[]", "ID NAME IMAGE COMMAND STATUS HEALTH PORTS")
	l.Load("labelled", map[string]any{"Labels": map[string]string{"maker": "\x1b[2J", "tier": "image"}}, kerntest.Busybox(t))
	l.serve("web", "", "--image", "labelled", "-l", "tier=front", "-l", "app")
	id := l.serve("webdb", "", "--label", "app=shop", "-v", "data:/data")
	l.detach("job", "exit 3")
	l.Kern("wait", "job").Exits(0)
	for filters, want := range map[string]string{
		"":                                 "webdb web",
		"-a":                               "job webdb web",
		"-f name=web":                      "webdb web",
		"-f name=^web$":                    "web",
		"-a -f name=job -f name=db":        "job webdb",
		"-f label=app":                     "webdb web",
		"-f label=app -f label=tier=front": "web",
		"-f status=exited":                 "job",
		"-f exited=3":                      "job",
		"-f exited=0":                      "",
		"-f ancestor=busybox:latest":       "webdb",
		"-f volume=data":                   "webdb",
		"-f id=" + id[:8]:                  "webdb",
	} {
		l.Shell("kern ps " + filters + " --format '{{.Name}}' | xargs").Prints(want)
	}
	l.Kern("ps", "-f", "name=web", "--format", `table {{.Names}}\t{{.State}}`).Prints("NAMES   STATE", "webdb   running", "web     running")
	l.Kern("ps", "-f", "label=maker", "--format", `{{.Label "maker"}}`).Prints(`\x1b[2J`)
	l.Shell("kern ps -a | grep -c 'job .* Exited (3) .* ago'").Prints("1")
	l.Kern("ps", "-f", "colour=red").Refuses("KEY is one of")
	l.Kern("ps", "-f", "status=up").Refuses("running")
	l.Kern("ps", "--format", "{{.Nope}}").Refuses("Nope")
	l.Shell("kern inspect job webdb | jq -c '.[] | [.name, .state.status, .state.exit_code, .config.mounts[0].volume]'").
		Prints(`["job","exited",3,null]`, `["webdb","running",0,"data"]`)
	l.Kern("inspect", "absent").Refuses("no such box")
}

func TestInspectingAsDockerScriptsDo(t *testing.T) {
	l := user(t)
	id := l.detach("job", "exit 3", "--restart=on-failure:1", "-e", "A=b", "--cap-drop=ALL", "--cap-add=kill", "--cap-add=chown")
	l.detach("hog", "tail /dev/zero", "--memory=16m", "--cap-drop=ALL")
	l.Kern("wait", "job", "hog").Prints("3", "137")
	kerntest.Equal(t, "the job", l.inspect("job", "{{.Id}} {{.RestartCount}} {{.State.OOMKilled}} {{.Config.Image}}"), id+" 1 false busybox")
	kerntest.Equal(t, "the hog's OOMKilled", l.inspect("hog", "{{.State.OOMKilled}}"), "true")
	l.Shell(`kern inspect -f '{{range .Config.Env}}{{println .}}{{end}}' job | grep ^A=`).Prints("A=b")
	l.Shell(`kern inspect job hog | jq -c '.[].capabilities'`).Prints(`["CAP_CHOWN","CAP_KILL"]`, `[]`)
}

func TestStats(t *testing.T) {
	l := user(t)
	l.serve("idle", "")
	l.serve("busy", "sh -c 'x=$(head -c 30000000 /dev/zero | tr \"\\0\" x); echo full; while :; do :; done' &")
	l.awaitLog("busy", "full")
	l.Shell(`kern stats --json | jq -c '.[] | [.name, .cpu_percent > 1, .memory_bytes > 30e6, .tasks]'`).Prints(`["busy",true,true,3]`, `["idle",false,false,2]`)
	l.Shell("kern stats --no-stream idle | cut -c-4").Prints("NAME", "idle")
	l.Shell("kern stop idle; kern stats idle").Refuses("not running")
}

func TestPause(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		l.serve("db", "sleep 888 & kill -STOP $!; (while :; do echo tick; usleep 2000; done) &", "-u", "nobody")
		l.awaitLog("db", "tick")
		l.Shell("kern pause db; sleep 0.1; kern logs db >before; sleep 0.2; kern logs db | cmp - before; kern ps --format '{{.State}}'").Prints("db", "paused")
		l.exec("db", "true").Refuses("paused")
		l.Shell("kern unpause db; while kern logs db | cmp -s - before; do :; done; kern exec db ps -o stat,args | grep -c '^T'").Prints("db", "1")
		l.Kern("unpause", "db").Refuses("not paused")
		l.Shell("kern pause db; kern stop db; kern wait db; kern start db; kern ps --format '{{.State}}'").Prints("db", "db", "0", "db", "running")
	})
}

func TestDiff(t *testing.T) {
	l := user(t)
	l.Load("tree", nil, kerntest.Busybox(t), kerntest.Layer{kerntest.Regular("q/stale", "", 0o644), kerntest.Regular("q/again", "", 0o644)})
	l.serve("db", "rm /bin/vi; echo >>/etc/group; rm -r /q; mkdir /q; touch /q/again; mkdir -m 700 /new; touch /new/f /tmp/f; chown -R 70 /new", "--image", "tree", "--tmpfs", "/tmp")
	want := []string{"C /bin", "D /bin/vi", "C /etc", "C /etc/group", "A /new", "A /new/f", "C /q", "C /q/again", "D /q/stale"}
	l.Kern("diff", "db").Prints(want...)
	l.Kern("stop", "db").Exits(0)
	l.Kern("diff", "db").Prints(want...)
	l.serve("frozen", "", "--read-only")
	l.Kern("diff", "--json", "frozen").Prints("[]")
}
