package faults

import (
	"os"
	"slices"
	"strings"
	"testing"

	kt "kern/lib/kerntest"
)

// A verb is a command that writes to the state, with the scripts around it.
type verb struct {
	name    string
	once    string // prepares the world
	before  string // gives the command its work, each time
	command string
	done    string // is what it says when an earlier run has left it nothing to remove
	after   string // succeeds if the work is done
	frees   bool   // it is a way out of a full disk, so it must work on one
}

const (
	stackHasData = `kern compose up -d; kern compose exec -T db sh -c 'cp /precious/f /named; cp /precious/f /anonymous'`
	dataIsKept   = `set -- state/volumes/*/data/f; [ $# = 3 ]; for data; do cmp precious $data; done`
	// What a killed rmi, a killed pull and a killed box leave.
	litter = `kern load -i app.tar; rm state/images/records/$(kern images --json | jq -r '.[] | select(tostring | test("app")) | .id[7:]').json
		mkdir -p state/{images/tmp/1,scratch/0123456789ab}; cp -r context state/images/tmp/1; cp -r context state/scratch/0123456789ab`
)

func inBox(flags, script string) string { return "kern box " + flags + " -- sh -ec '" + script + "'" }

var verbs = []verb{
	{name: "pull", before: "kern rmi -f $REMOTE", command: "pull $REMOTE", after: inBox("--pull never --image $REMOTE", appIsWhole)},
	{name: "load", before: "kern rmi -f app", command: "load -i app.tar", after: inBox("--pull never --image app", appIsWhole)},
	{
		name: "build", before: "kern rmi -f built; kern builds prune", command: "build -q -t built context",
		after: inBox("--pull never --image built", "cmp /copy /large; grep made /made; [ ! -e /etc/group ]"),
	},
	{
		name:   "commit",
		once:   `kern load -i app.tar; kern box b --image app -d -v precious:/v -- sleep 1000; kern exec b sh -c 'mv /app /moved; mkdir /app; cp -a /moved/* /app'`,
		before: "kern rmi -f --dangling committed", command: "commit b committed",
		after: inBox("--pull never --image committed", appIsWhole) + `
			for try in $(seq 100); do kern ps -q -f status=running | grep . && exit; sleep 0.05; done; kern ps; false`,
	},
	{
		name: "rmi", before: "kern load -i app.tar; mkdir state/images/tmp/abandoned", command: "rmi app", done: "no such image", frees: true,
		after: `[ "$(kern images -q | wc -l) $(ls state/layers/* | wc -l)" = "1 2" ]`,
	},
	{
		name: "gc", before: litter, command: "gc", frees: true,
		after: `[ "$(find state/layers state/images/tmp state/scratch -mindepth 2 -maxdepth 2 | wc -l)" = 2 ]`,
	},
	{
		name: "builds prune", before: "kern build -q -t built context; kern rmi built", command: "builds prune", frees: true,
		after: `[ "$(find state/layers/* state/images/steps state/builds/mounts -mindepth 1 -maxdepth 1 | wc -l)" = 2 ]`,
	},
	{
		name: "volume create", before: "kern volume rm -f new", command: "volume create --label a=b new",
		after: `[ "$(kern volume ls -q -f label=a=b)" = new ]`,
	},
	{
		name: "volume fill", once: "kern load -i app.tar", before: "kern volume rm -f new", command: "box --image app -v new:/app -- true",
		after: inBox("--image base -v new:/app", appIsWhole),
	},
	{
		name: "volume rm", before: inBox("--image base -v old:/v", "cp -a /bin /v; chown -R 7 /v"), command: "volume rm old", done: "no such volume", frees: true,
		after: `[ "$(kern volume ls -q)" = precious ]`,
	},
	{
		name: "volume prune", once: "kern box keeps --image base -v precious:/v -d -- true; kern wait keeps",
		before: inBox("--image base -v old:/v -v older:/w", "cp -a /bin /v; chown -R 7 /v"), command: "volume prune -af", frees: true,
		after: `[ "$(kern volume ls -q)" = precious ]`,
	},
	{
		name: "compose up", once: stackHasData, command: "compose up -d --force-recreate",
		after: `[ "$(kern ps -q | wc -l) $(kern ps -aq | wc -l) $(kern volume ls -q | wc -l)" = "2 2 3" ]; kern compose exec -T db cmp /named/f /anonymous/f; ` + dataIsKept,
	},
	{
		name: "compose down", once: stackHasData, command: "compose down", frees: true,
		before: "find state/volumes -name data -empty | cut -d/ -f3 | xargs -r kern volume rm; kern compose up -d",
		after:  `[ -z "$(kern ps -aq; kern pod ls -q)" ]; ` + dataIsKept,
	},
}

// eachVerb runs a test for each verb, or for those named, in a world of its own that must be clean at the end.
func eachVerb(t *testing.T, on medium, test func(*world, verb), only ...string) {
	t.Parallel()
	for _, v := range verbs {
		if len(only) > 0 && !slices.Contains(only, v.name) {
			continue
		}
		t.Run(v.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, on)
			if strings.Contains(v.command, "$REMOTE") {
				w.publish()
			}
			w.Shell(v.once).Exits(0)
			test(w, v)
			w.verifySwept()
		})
	}
}

func (w *world) args(v verb) []string {
	return strings.Fields(os.Expand(v.command, func(name string) string {
		return strings.TrimPrefix(w.Env[len(w.Env)-1], name+"=")
	}))
}

// recover checks the state that a fault has left, and that the same command then does its work.
func (w *world) recover(v verb, fault string) {
	w.t.Helper()
	failedBefore := w.t.Failed()
	defer func() {
		if w.t.Failed() && !failedBefore {
			w.t.Log("that was after", fault)
		}
	}()
	w.verify("after the fault")
	if again := w.Kern(w.args(v)...); !isDone(v, again) {
		again.Exits(0)
	}
	w.Shell(v.after).Exits(0)
	w.verify("after the second run")
}

func isDone(v verb, result kt.Result) bool {
	return v.done != "" && result.Code == 125 && strings.Contains(result.Stderr, v.done)
}
