package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	kt "kern/lib/kerntest"
)

// These are rules of Docker's that buildah lacks, so that TestAgainstBuildah cannot have them.

func TestAnArgSeesThoseBeforeIt(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	const file = "ARG A=1 B=${A}2\nFROM base\nARG B C=${B}3 D=${UNSET:?give D}\nRUN echo $C $D >/f"
	u.build(file).Refuses("Dockerfile:3", "give D")
	u.build(file, "--build-arg", "D=4").Exits(0)
	u.run("cat /f").Prints("123 4")
}

func TestAnArgSetsTheEpoch(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	const file = "ARG SOURCE_DATE_EPOCH=1700000000\nFROM base\nRUN touch /f"
	u.build(file).Exits(0)
	u.run("stat -c %Y /f").Prints("1700000000")
	u.build(file, "--build-arg", "SOURCE_DATE_EPOCH=1600000000").Exits(0)
	u.run("stat -c %Y /f").Prints("1600000000")
}

func TestAnArchiveReplacesWhatIsInItsWay(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.WriteFile("context/over.tar", string(kt.Layer{
		kt.Dir("etc/old", 0o755), kt.Regular("etc/old/in", "", 0o644), kt.Symlink("srv/tree", "../etc"), kt.Regular("pipe", "", 0o644),
		kt.Dir("twice", 0o700), kt.Dir("twice/below", 0o700), kt.Symlink("twice", "etc"),
	}.Tar(t)), 0o644)
	u.build("RUN mkfifo /pipe\nADD over.tar /").Exits(0)
	u.run("stat -c %F /etc/old /srv/tree /pipe /twice; stat -c %a /etc").Prints("directory", "symbolic link", "regular empty file", "symbolic link", "755")
	u.WriteFile("context/etc/old/in", "", 0o644)
	u.build("COPY etc /etc").Refuses("cannot replace each other")
}

func TestLinkWithChmodFollowsTheDestination(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.WriteFile("context/tool", "", 0o644)
	u.build("RUN ln -s bin /sbin\nCOPY --link --chmod=755 tool /sbin/\nCOPY --link --chmod=755 tool /tmp/").Exits(0)
	u.run("readlink /sbin; stat -c %a /bin/tool /tmp").Prints("bin", "755", "1777")
}

func TestANamedContextStandsForEverySpellingOfAnImage(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.WriteFile("extra/f", "extra", 0o644)
	u.build("FROM docker.io/library/absent:latest\nCOPY --from=tools:latest f /",
		"--build-context", "absent=docker-image://base", "--build-context", "tools=extra").Exits(0)
	u.run("cat /etc/old /f").Prints("old", "extra")
}

func TestSecretsAuthorizeADownload(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/away" {
			http.Redirect(w, r, "http://"+strings.Replace(r.Host, "127.0.0.1", "localhost", 1)+"/f", http.StatusFound)
			return
		}
		fmt.Fprintf(w, "<%s>\n", r.Header.Get("Authorization"))
	}))
	defer echo.Close()
	u.WriteFile("token", "hush\n", 0o600)
	for id, want := range map[string]string{"TOKEN_127.0.0.1": "<Bearer hush>", "HEADER_127.0.0.1": "<hush>", "TOKEN_other.test": "<>"} {
		u.build(fmt.Sprintf("ADD %s/f %[1]s/away /", echo.URL), "--secret", "src=token,id=HTTP_AUTH_"+id).Exits(0)
		u.run("cat /f /away").Prints(want, "<>")
	}
	u.build("ADD " + echo.URL + "/app.git?branch=main /").Refuses("Git")
}

func TestAHealthCheckUsesTheImageShell(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.StopBoxesAtEnd()
	u.build(`SHELL ["env", "OWN=1", "sh", "-c"]` + "\nHEALTHCHECK --interval=20ms --retries=1 CMD [ $OWN = 1 ]").Exits(0)
	u.Shell(`kern box b --image app -d -- sleep 100 >/dev/null; until kern ps | grep -o '[a-z]*healthy'; do sleep 0.02; done`).Prints("healthy")
}

func TestChecksAreNotPassedInSilence(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.build("# check=error=true\nFROM base").Exits(0).Says("build checks, which kern does not run")
	u.build("# check=skip=all\nFROM base", "-q").Exits(0).Quietly()
	u.build("# check=error=maybe\nFROM base").Refuses("Dockerfile:1", "maybe")
}

func TestOwnersOutlastACopyAndACommitWithoutSubordinateIDs(t *testing.T) {
	t.Parallel()
	u, other := as(t, kt.NoRange), as(t, kt.User)
	u.WriteFile("context/f", "", 0o644)
	u.build("FROM base\nCOPY --chown=7:8 f /d/\nFROM base\nCOPY --from=0 /d /e/\nCOPY --from=0 --chown=5 /d/f /g").Exits(0)
	u.Shell("kern box b --image app -d -- sh -c 'echo >>/e/f; touch /new'; kern wait b; kern commit b app").Exits(0)
	other.WriteFile("app.tar", u.Kern("save", "app").Exits(0).Stdout, 0o644)
	other.Kern("load", "-i", "app.tar").Exits(0)
	other.run("stat -c %u:%g /e/f /g /new").Prints("7:8", "5:5", "0:0")
}
