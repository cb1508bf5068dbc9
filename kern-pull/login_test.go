package main

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	kt "kern/lib/kerntest"
)

const username, password = "reader", "pass:word"

func (u user) login(host, input string) kt.Result {
	u.t.Helper()
	cmd := u.Command("kern-login", "-u", username, "--password-stdin", host)
	cmd.Stdin = strings.NewReader(input)
	return u.Run(cmd)
}

func TestPublishWithTLSAndAPassword(t *testing.T) {
	t.Parallel()
	issuer, u := newAuthority(t), user{kt.As(t, kt.User).WithPodman(), t}
	host := kt.StartRegistry(t).Twin(passwordAuth(t), issuer.tls()).Host
	name := host + "/team/app:1"
	u.Load("base", nil, kt.Busybox(t))
	u.Shell(`printf 'FROM base\nRUN touch /f && chown 7:8 /f' | kern build -t "$1" -`, name).Exits(0)

	u.login(host, password).Refuses("unknown authority")
	u.do("push", name).Refuses("unknown authority")
	u.trust(issuer, host)
	u.do("push", name).Refuses("refuses access", "kern login "+host)
	u.login(host, "wrong").Refuses("refuses that password")
	u.Shell("test ! -e .docker").Exits(0)
	u.login(host, password).Prints("Logged in to "+host+" as reader").Says("unencrypted", u.Path(".docker/config.json"))
	u.Shell("stat -c %a .docker .docker/config.json").Prints("700", "600")
	pushed := u.push(name)

	// Podman finds both the login and the certificate.
	u.Podman("run", "--quiet", "--rm", "--network=none", name, "stat", "-c", "%u:%g", "/f").Prints("7:8")
	u.Podman("image", "inspect", "--format", "{{.Digest}}", name).Prints(pushed.Digest)
	u.Shell(`kern-search --json "$1/" | jq -r '.[].name'`, host).Prints(host + "/team/app")

	u.do("logout", host).Prints("Logged out of " + host)
	u.do("push", name).Refuses("refuses access")
	u.do("search", host+"/app").Refuses("refuses access")
	u.Podman("pull", name).Exits(125).Says("unauthorized")
	u.do("logout", host).Prints("Not logged in to " + host)

	u.Shell(`echo "$1" | podman login -u reader --password-stdin "$2"`, password, host).Exits(0)
	u.do("login", host).Prints("Already logged in to " + host + " as reader")
	u.push(name)
	u.do("logout", host).Exits(0)
	u.Podman("pull", name).Exits(125).Says("unauthorized")
}

func TestPublishWithTokens(t *testing.T) {
	t.Parallel()
	open, issuer, u := kt.StartRegistry(t), newAuthority(t), as(t, kt.User)
	open.Push(small("public"))
	host := open.Twin(issuer.tokenAuth(t), issuer.tls()).Host
	u.trust(issuer, host)
	pulled := u.pull(host + "/public")

	u.do("push", pulled.Image, host+"/mine").Refuses("refuses access")
	u.login(host, "wrong").Refuses("refuses that password")
	u.login(host, password).Exits(0)
	u.do("push", pulled.Image, host+"/mine").Exits(0).Says("already there") // mounted, with a token for both
	kt.Equal(t, "digest", digestIn(t, open.Host+"/mine"), pulled.Digest)
	u.do("push", pulled.Image, host+"/public:2").Refuses("does not let them write")
	u.Shell(`kern-search --json "$1/min" | jq -r '.[].name'`, host).Prints(host + "/mine")
}

func TestLoginInput(t *testing.T) {
	t.Parallel()
	host, u := withPassword(t), as(t, kt.User)
	for _, input := range []string{password + "\n", password + "\r\n", "\ufeff" + password + "\r\n\r\n"} {
		u.login(host, input).Exits(0)
	}
	for _, spelling := range []string{"http://" + host + "/v2/", host + "/team"} {
		u.login(spelling, password).Prints("Logged in to " + host + " as reader")
	}
	u.login(host, password+" ").Refuses("refuses that password")
	u.login(host, "\n").Refuses("password is empty")
	u.login(host, strings.Repeat("x", 1<<20)).Refuses("more than 64 KiB")
	u.do("login", "--password-stdin", host).Refuses("with -u")
	u.do("login", "-u", username, host).Refuses("no terminal")
	for _, args := range [][]string{{"-p", password, host}, {"-p" + password, host}, {"--password=" + password, host}, {"https://me:" + password + "@" + host}} {
		if said := u.do("login", args...).Exits(125).Stderr; strings.Contains(said, password) {
			t.Errorf("the password is in %q", said)
		}
	}
	u.pull(host + "/app") // no failure has cost the login
}

func TestLoginOnATerminal(t *testing.T) {
	t.Parallel()
	host, u := withPassword(t), as(t, kt.User)
	asking := u.StartOnTerminal(u.Command("kern-login", "-u", username, host), 24, 80).Await("Password: ")
	asking.Type("\x03").Finish().Exits(130)
	settings, err := unix.IoctlGetTermios(int(asking.Terminal.Fd()), unix.TCGETS)
	kt.Must(t, err)
	kt.Equal(t, "echo after Ctrl-C", settings.Lflag&unix.ECHO, unix.ECHO)

	u.WriteFile(".docker/config.json", authFile(host, "reader:stale"), 0o600)
	screen := u.StartOnTerminal(u.Command("kern-login", host), 24, 80).
		Await("no longer takes").Await("Username: ").Type(username + "\n").Await("Password: ").Type(password + "\n").Finish().Exits(0).Stdout
	if strings.Contains(screen, password) {
		t.Errorf("the password shows: %q", screen)
	}
	u.pull(host + "/app")
}

func TestLoginKeepsTheRestOfTheFile(t *testing.T) {
	t.Parallel()
	host, u := withPassword(t), as(t, kt.User)
	const rest = `{"auths":{"other.test":{"auth":"YTpi","email":"a@other.test"}},"big":12345678901234567890,"proxies":{"default":{"noProxy":"a"}}}`
	u.WriteFile("dotfiles/docker.json", strings.Replace(rest, `"other.test"`, `"https://`+host+`/v1/":{"auth":"YTpi"},"other.test"`, 1), 0o644)
	u.Shell("mkdir .docker; ln -s ../dotfiles/docker.json .docker/config.json").Exits(0)
	u.login(host, password).Exits(0)
	u.Shell("test -L .docker/config.json; stat -Lc %a .docker/config.json; jq -r '.auths | keys[]' .docker/config.json").Prints("600", host, "other.test")
	u.do("logout", host).Exits(0)
	u.Shell(`tr -d ' \t\n' <.docker/config.json`).Prints(rest)

	u.WriteFile("dotfiles/docker.json", rest+",", 0o600)
	u.login(host, password).Refuses("JSON object")
	u.do("logout", host).Refuses("JSON object")
	u.Shell("cat .docker/config.json").Prints(rest + ",")
}

func TestLoginIsNotHiddenByAnEarlierFile(t *testing.T) {
	t.Parallel()
	host, u := withPassword(t), as(t, kt.User)
	u.WriteFile(".config/containers/auth.json", authFile(host, "reader:stale"), 0o600)
	u.WriteFile(".docker/config.json", authFile(host, login), 0o600)
	u.login(host, password).Exits(0).Says(".config/containers/auth.json")
	u.pull(host + "/app")

	u.WriteFile(".config/containers/auth.json", authFile(host+"/app", "reader:stale"), 0o600)
	u.login(host, password).Exits(0).Says("separate login for " + host + "/app")
	u.do("logout", host).Exits(0)
	u.do("pull", host+"/app").Refuses("refuses access")

	u.Env = append(u.Env, "REGISTRY_AUTH_FILE=job/auth.json")
	u.login(host, password).Exits(0).Says("job/auth.json")
	u.pull(host + "/app")
}

// keyring is a credential helper that keeps one login in a file, and notes its command lines.
const keyring = `#!/bin/sh
echo "$*" >>~/asked
case $1 in
store) cat >~/ring; [ ! -e ~/locked ] || { echo "cannot store $(cat ~/ring)"; exit 1; } ;;
get) [ "$(jq -r .ServerURL ~/ring)" = "$(cat)" ] && cat ~/ring || { echo credentials not found in native keychain; exit 1; } ;;
erase) rm ~/ring ;;
esac 2>/dev/null
`

func TestLoginWithAHelper(t *testing.T) {
	t.Parallel()
	host, u := withPassword(t), as(t, kt.User)
	u.WriteFile("bin/docker-credential-test", keyring, 0o755)
	u.Env = append(u.Env, "PATH="+u.Path("bin")+":/usr/bin:/bin")
	for _, setting := range []string{`"credsStore": "test"`, fmt.Sprintf(`"credHelpers": {%q: "test"}`, host)} {
		u.WriteFile(".docker/config.json", strings.Replace(authFile(host, "reader:old"), "{", "{"+setting+",", 1), 0o600)
		u.login(host, password).Exits(0).Quietly()
		u.Shell("jq -c '.auths[]' .docker/config.json; jq -r .Secret ring").Prints("{}", password)
		u.pull(host + "/app")
		u.do("logout", host).Prints("Logged out of " + host)
		u.do("logout", host).Prints("Not logged in to " + host)
		u.Shell("test ! -e ring; sort -u asked").Prints("erase", "get", "store")
	}
	u.WriteFile("locked", "", 0o600)
	if said := u.login(host, password).Refuses("docker-credential-test", "cannot store").Stderr; strings.Contains(said, password) {
		t.Errorf("the password is in %q", said)
	}
}

// logout makes no request, so it alone can be given Docker Hub.
func TestLogoutKnowsEverySpellingOfDockerHub(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.WriteFile(".config/containers/auth.json", authFile("docker.io", login), 0o600)
	u.WriteFile(".docker/config.json", authFile("https://index.docker.io/v1/", login), 0o600)
	u.do("logout").Prints("Logged out of docker.io")
	u.Shell("jq -c . .config/containers/auth.json .docker/config.json").Prints(`{"auths":{}}`, `{"auths":{}}`)
}
