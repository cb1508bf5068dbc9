package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"kern/kern-build/internal/history"
	kt "kern/lib/kerntest"
)

func (u user) builds() []history.Build {
	u.t.Helper()
	return kt.Decode[[]history.Build](u.t, u.Kern("builds", "--json").Exits(0).Stdout)
}

// redoes builds, and checks how many steps were not cached.
func (u user) redoes(steps int, why, dockerfile string, flags ...string) {
	u.t.Helper()
	u.build(dockerfile, flags...).Exits(0)
	last := u.builds()[0]
	kt.Equal(u.t, "steps done "+why, last.Steps-last.Cached, steps)
}

const random = "cat /proc/sys/kernel/random/uuid"

func TestCacheFollowsContent(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	const file = "RUN " + random + " >/first\nCOPY . /c\nARG V\nRUN " + random + " >/last\n"
	u.Shell("cd context; echo one >f; echo 1 >skipped; echo skipped >.dockerignore").Exits(0)
	first := u.id(file)
	kt.Equal(t, "id of a cached build", u.id(file), first)
	for _, change := range []struct {
		steps  int
		script string
	}{
		{0, "touch f"}, {0, "echo 2 >skipped"}, {0, "cp -r . ../clone; cd ..; rm -r context; mv clone context"},
		{2, "touch -r f ../time; echo two >f; touch -r ../time f"}, {2, "chmod +x f"}, {2, "mv f g"}, {2, "mkdir d"}, {2, "ln -s g link"}, {2, "ln -sfn d link"},
		{0, "rm -r d g link; echo one >f"},
	} {
		u.Shell("cd context; " + change.script).Exits(0)
		u.redoes(change.steps, "after "+change.script, file)
	}
	kt.Equal(t, "id once all is as at first", u.image("app").ID, first)
	u.redoes(1, "with an argument", file, "--build-arg", "V=1")
	u.redoes(0, "with a proxy", file, "--build-arg", "V=1", "--build-arg", "HTTP_PROXY=http://hush@127.0.0.1:1")
	kt.Equal(t, "proxy in the history", strings.Contains(u.config("app"), "hush"), false)
	u.redoes(0, "with a comment and a label", "# new\n"+file+"LABEL a=b")
	u.redoes(3, "with --no-cache", file, "--no-cache")
	fresh := u.image("app").ID
	kt.Equal(t, "id after --no-cache is new", fresh != first, true)
	kt.Equal(t, "id of the build after that", u.id(file), fresh)

	u.Kern("builds", "prune").Exits(0)
	u.run("cat /c/f").Prints("one")
	u.redoes(3, "after a prune", file)
}

// An old file is known by its inode and times alone.
func TestCacheSeesAnEditThatKeepsSizeAndTime(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	const file = "COPY f /\nRUN --mount=source=f,target=/m cp /m /g"
	u.Shell("echo one >context/f; touch -r context/f time; sleep 2.1").Exits(0)
	u.redoes(2, "at first", file)
	u.redoes(0, "again", file)
	u.Shell("echo two >context/f; touch -r time context/f").Exits(0)
	u.redoes(2, "after the edit", file)
	u.run("cat /f /g").Prints("two", "two")
}

func TestCacheStopsAtAnUnchangedResult(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	const file = "FROM base AS maker\nRUN echo same >/out; echo %d >/other\nFROM base\nCOPY --from=maker /out /\nRUN " + random + " >/last"
	u.redoes(3, "at first", fmt.Sprintf(file, 1))
	u.redoes(1, "when only other files of the stage change", fmt.Sprintf(file, 2))

	u.WriteFile("context/f", "f", 0o644)
	u.redoes(2, "with --link", "RUN touch /a\nCOPY --link f /")
	u.redoes(1, "with --link on another base", "RUN touch /b\nCOPY --link f /")
	u.run("ls /b /f").Prints("/b", "/f")
	u.build("COPY --link f /\nRUN rm /f\nCOPY --link f /").Exits(0)
	u.run("ls /f").Prints("/f")
}

func TestCacheOutlivesItsImageAndGoesWithAPrune(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	const file = "RUN --mount=type=cache,target=/c,uid=1000 echo x >>/c/count; cp /c/count /"
	u.redoes(1, "at first", file)
	u.Shell("kern rmi app; kern gc").Exits(0)
	u.redoes(0, "after rmi and gc", file)
	u.redoes(1, "with --no-cache", file, "--no-cache")
	u.run("cat /count").Prints("x", "x")
	u.Shell(`kern images -q | xargs kern rmi -f >/dev/null; kern builds prune --json | jq '.freed_bytes > 0'
		cd "$1"; find layers/*/ images/blobs/*/ images/steps builds/mounts -mindepth 1`, u.State("")).Prints("true")
}

func TestReproducible(t *testing.T) {
	t.Parallel()
	const file = "WORKDIR /w\nCOPY . .\nRUN mkdir d && stat -c %Y f >d/time && rm /etc/old\nCOPY <<END /h\nh\nEND\nENV A=1"
	registry, digests := kt.StartRegistry(t), map[string]bool{}
	for _, account := range []kt.Account{kt.User, kt.NoRange, kt.Root} {
		u := as(t, account)
		u.Env = append(u.Env, "SOURCE_DATE_EPOCH=1700000000")
		u.WriteFile("context/f", "f", 0o644)
		u.build(file).Exits(0)
		u.run("cat d/time; stat -c %Y /w /w/d /h").Prints("1700000000", "1700000000", "1700000000", "1700000000")
		digests[u.Shell(`kern push -q app "$1" | jq -r .digest`, registry.Host+"/app").Exits(0).Stdout] = true
	}
	kt.Equal(t, "digests", len(digests), 1)
}

func TestStagesBuildSideBySide(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	// Each ends only once the other has begun.
	const meet = "RUN --mount=type=cache,target=/c touch /c/%s /%[1]s; until [ -e /c/%s ]; do sleep 0.01; done\n"
	u.build("FROM base AS a\n" + fmt.Sprintf(meet, "a", "b") + "FROM base AS b\n" + fmt.Sprintf(meet, "b", "a") +
		"FROM 127.0.0.1:1/never AS unused\nRUN false\nFROM a\nCOPY --from=b /b /").Exits(0)
	u.run("ls /a /b").Prints("/a", "/b")

	u.build("FROM base AS a\nRUN sleep 1000\nFROM base AS b\nRUN exit 3\nFROM a\nCOPY --from=b /b /").Refuses("Dockerfile:4", "exit code 3")

	const alone = "RUN --mount=type=cache,target=/c,sharing=locked mkdir /c/in && sleep 0.2 && rmdir /c/in && touch /%s\n"
	u.build("FROM base AS a\n" + fmt.Sprintf(alone, "a") + "FROM base\n" + fmt.Sprintf(alone, "b") + "COPY --from=a /a /").Exits(0)
}

func TestInterruptKeepsFinishedSteps(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	const file = "RUN " + random + " >/first\nARG WAIT\nRUN touch /half; echo begun$WAIT; sleep $WAIT"
	build := u.StartOnTerminal(u.Command("kern", u.buildArgs(file, "--build-arg", "WAIT=1000")...), 24, 80).Await("begun1000")
	processes := kt.Descendants(build.Process.Pid)
	if screen := build.Type("\x03").Finish().Exits(130).Stdout; !strings.Contains(screen, "interrupted") {
		t.Fatalf("the screen has:\n%s", screen)
	}
	kt.AwaitEnd(t, processes...)
	kt.Equal(t, "status", u.builds()[0].Status, history.Interrupted)
	u.Shell(`kern images --json | jq length; ls -A "$1"`, u.State("images/tmp")).Prints("1")
	u.redoes(1, "after Ctrl-C", file, "--build-arg", "WAIT=0")

	build = u.StartOnTerminal(u.Command("kern", u.buildArgs(file, "--build-arg", "WAIT=999")...), 24, 80).Await("begun999")
	kt.Equal(t, "status meanwhile", u.builds()[0].Status, history.Running)
	processes = kt.Descendants(build.Process.Pid)
	build.Signal(syscall.SIGKILL).Finish()
	kt.AwaitEnd(t, processes...)
	kt.Equal(t, "status after a kill", u.builds()[0].Status, history.Interrupted)
	u.redoes(0, "after a kill", file, "--build-arg", "WAIT=0")
}

func TestBuildsAtOnce(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.WriteFile("context/Dockerfile", "FROM base\nRUN "+random+" >/shared\nARG N\nRUN echo $N >/n", 0o644)
	u.Shell(`seq 8 | xargs -P 8 -I % sh -ec 'kern build -q -t app:% --build-arg N=% context; kern builds prune' >/dev/null
		for n in $(seq 8); do kern box --image app:$n -- cat /n; done | xargs`).Prints("1 2 3 4 5 6 7 8")
}
