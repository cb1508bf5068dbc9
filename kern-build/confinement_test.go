package main

import (
	"strings"
	"testing"

	kt "kern/lib/kerntest"
)

func TestSecretsStayOut(t *testing.T) {
	t.Parallel()
	for _, account := range []kt.Account{kt.User, kt.NoRange} {
		u := as(t, account)
		u.Env = append(u.Env, "PASS=hush-variable")
		u.WriteFile("context/token", "hush-file", 0o600)
		const file = `COPY . /c
RUN --mount=type=secret,id=token stat -c %a /run/secrets/token >/seen; wc -c </run/secrets/token >>/seen
USER app
RUN --mount=type=secret,id=token,uid=1000,target=/new/deep/t --mount=type=secret,id=PASS,env=P echo $(wc -c </new/deep/t) ${#P} >/tmp/seen`
		flags := []string{"--secret", "id=token,src=context/token", "--secret", "id=PASS"}
		u.build(file, flags...).Exits(0).Says("token is left out of the context")
		u.run("cat /seen /tmp/seen; ls -A /c; test ! -e /new; test ! -e /run/secrets").Prints("400", "9", "9 13")
		root := kt.As(t, kt.Root)
		root.Shell(`grep -rl hush- "$1"`, u.State("")).Exits(1)
		root.Shell(`grep -rl run/secrets/token "$1"`, u.State("")).Exits(0) // so the search sees the history

		u.WriteFile("context/token", "other", 0o600)
		u.redoes(0, "with a new value", file, flags...)
		u.build("RUN --mount=type=secret,id=token,required true").Refuses("Dockerfile:2", "--secret id=token")
		const optional = "RUN --mount=type=secret,id=token ls /run/secrets >/had; true"
		u.redoes(1, "without the secret", optional)
		u.redoes(1, "with it", optional, flags...)
	}
}

func TestCopyStaysInside(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.Shell(`mkdir outside; echo private >outside/f; cd context; echo inside >f
		ln -s ~/outside/f absolute; ln -s ../outside/f relative; ln -s ~/outside folder; ln -s loop loop; ln -s /f rooted; mkfifo pipe`).Exits(0)
	for _, source := range []string{"../outside/f", u.Path("outside/f"), "absolute", "relative", "folder/f", "folder/../outside/f"} {
		u.build("COPY "+source+" /got").Refuses("Dockerfile:2", "is not in the context")
		u.build("RUN --mount=source="+source+",target=/m cat /m").Refuses("Dockerfile:2", "is not in the context")
	}
	u.build("COPY loop /got").Refuses("Dockerfile:2", "symbolic links")
	u.build("COPY rooted ../f /got/\nCOPY folder/* /none/\nCOPY pipe /").Exits(0)
	u.run("cat /got/rooted /got/f; test ! -e /none/f; test -p /pipe").Prints("inside", "inside")

	// A stage's links lead to its own files, wherever the host has that path.
	outside := u.Path("outside")
	u.build("FROM base AS s\nRUN ln -s " + outside + " /out\nFROM base\nCOPY --from=s /out/f /").Refuses("is not in the stage s")
	u.build("FROM base AS s\nRUN ln -s " + outside + " /out\nFROM base\nRUN --mount=from=s,source=/out,target=/m true").Refuses("is not in the stage s")
	u.build("RUN ln -s " + outside + " /out; ln -s " + outside + "/f /file\nCOPY f /out/new\nCOPY f /file\nCOPY f /../../up\nWORKDIR /out/w").Exits(0)
	u.run("cat "+outside+"/new /file /up; pwd -P").Prints("inside", "inside", "inside", outside+"/w")

	for _, archive := range []kt.Layer{
		{kt.Regular("../../../../../../../../../.."+outside+"/f", "changed", 0o644)},
		{kt.Symlink("l", outside), kt.Regular("l/f", "changed", 0o644)},
		{kt.Hardlink("l", outside+"/f"), kt.Regular("l", "changed", 0o644)},
		{kt.Symlink("Dockerfile", outside+"/f")},
	} {
		u.WriteFile("context/a.tar", string(archive.Tar(t)), 0o644)
		results := []kt.Result{u.build("ADD a.tar /a"), u.Shell("kern build - <context/a.tar")}
		for _, result := range results {
			if result.Code != 0 && result.Code != 125 || strings.Contains(result.Stderr, "private") {
				t.Errorf("%s: exit code %d: %s", archive[0].Name, result.Code, result.Stderr)
			}
		}
		u.Shell("ls outside; cat outside/f; stat -c %h outside/f").Prints("f", "private", "1")
	}
}

func TestOwnStateIsNoPartOfAContext(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.WriteFile("Dockerfile", "FROM base\nCOPY . /home", 0o644)
	u.Kern("build", "-t", "app").Exits(0).Says("kern's own state")
	u.run("ls -A /home/.local/share; ls /home/Dockerfile").Prints("/home/Dockerfile")
}
