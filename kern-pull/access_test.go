package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	kt "kern/lib/kerntest"
)

const login = "reader:pass:word"

func tempFile(t *testing.T, content []byte) string {
	name := filepath.Join(t.TempDir(), "file")
	kt.Must(t, os.WriteFile(name, content, 0o600))
	return name
}

func authFile(key, login string) string {
	return fmt.Sprintf("{\"auths\": {\n%q: {\"auth\": %q}\n}}\n", key, base64.StdEncoding.EncodeToString([]byte(login)))
}

// withPassword starts a registry that serves the image app to login alone.
func withPassword(t *testing.T) (host string) {
	open := kt.StartRegistry(t)
	open.Push(small("app"))
	return open.Twin(passwordAuth(t), nil).Host
}

func passwordAuth(t *testing.T) object {
	name, password, _ := strings.Cut(login, ":")
	hashed, err := exec.Command("htpasswd", "-Bbn", name, password).Output()
	kt.Must(t, err)
	return object{"htpasswd": object{"realm": "test", "path": tempFile(t, hashed)}}
}

func TestCredentialFiles(t *testing.T) {
	t.Parallel()
	host := withPassword(t)
	name, good := host+"/app", authFile(host, login)
	for file, variable := range map[string]string{
		".docker/config.json":          "",
		".config/containers/auth.json": "",
		"docker/config.json":           "DOCKER_CONFIG=~/docker",
		"run/containers/auth.json":     "XDG_RUNTIME_DIR=~/run",
		"config/containers/auth.json":  "XDG_CONFIG_HOME=~/config",
		"auth":                         "REGISTRY_AUTH_FILE=auth",
	} {
		u := as(t, kt.User)
		u.WriteFile(file, good, 0o600)
		u.Shell(variable+` kern-pull "$1"`, name).Exits(0).Quietly()
	}

	u := as(t, kt.User)
	with := func(content string) kt.Result {
		u.WriteFile(".docker/config.json", content, 0o600)
		return u.do("pull", name)
	}
	u.do("pull", name).Refuses("refuses access", "kern login "+host)
	with("").Refuses("refuses access")
	with(authFile("other.test", login)).Refuses("refuses access")
	with(authFile(host, "reader:wrong")).Refuses("refuses the credentials from " + u.Path(".docker/config.json"))
	with("\xff\xfe"+good).Refuses(".docker/config.json", "UTF-8")
	with("\ufeff" + good).Exits(0)
	username, password, _ := strings.Cut(login, ":")
	with(fmt.Sprintf(`{"auths": {%q: {"username": %q, "password": %q}}}`, host, username, password)).Exits(0)
	with(fmt.Sprintf(`{"auths": {%q: {"auth": "!"}}}`, host)).Refuses(".docker/config.json", "base64")
	with(strings.ReplaceAll(good, "\n", "\r\n")).Exits(0)
	with(authFile("https://"+host+"/v2/", login)).Exits(0)
	with(authFile(name, login)).Exits(0)
}

func TestCredentialHelpers(t *testing.T) {
	t.Parallel()
	host, u := withPassword(t), as(t, kt.User)
	name, password, _ := strings.Cut(login, ":")
	u.WriteFile("bin/docker-credential-test", fmt.Sprintf(
		"#!/bin/sh\necho \"$1 $(cat) as $(id -u)\" >~/asked\necho '{\"Username\": %q, \"Secret\": %q}'\n", name, password), 0o755)
	for _, config := range []string{`{"credsStore": "test"}`, fmt.Sprintf(`{"credsStore": "absent", "credHelpers": {%q: "test"}}`, host)} {
		u.WriteFile(".docker/config.json", config, 0o600)
		u.Shell(`PATH=~/bin:$PATH kern-pull "$1" >/dev/null; cat asked; rm asked`, host+"/app").Prints(fmt.Sprint("get ", host, " as ", u.UID))
	}
	u.do("pull", host+"/app").Refuses("docker-credential-test", "take it out of the file")
}

// An authority is a self-signed certificate for loopback.
type authority struct {
	key         *ecdsa.PrivateKey
	der         []byte
	certificate string // file
	keyFile     string
}

func newAuthority(t *testing.T) authority {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	kt.Must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{{127, 0, 0, 1}}}
	template.Subject.CommonName = "test"
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	kt.Must(t, err)
	private, err := x509.MarshalECPrivateKey(key)
	kt.Must(t, err)
	return authority{key, der,
		tempFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		tempFile(t, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: private})),
	}
}

func (a authority) tls() object { return object{"certificate": a.certificate, "key": a.keyFile} }

// tokenAuth starts the service that issues a registry's tokens.
func (a authority) tokenAuth(t *testing.T) object {
	tokens := httptest.NewServer(a)
	t.Cleanup(tokens.Close)
	return object{"token": object{"realm": tokens.URL, "service": "test", "issuer": "test", "rootcertbundle": a.certificate}}
}

func (u user) trust(a authority, host string) {
	u.WriteFile(".config/containers/certs.d/"+host+"/ca.crt", string(readFile(u.t, a.certificate)), 0o644)
}

// ServeHTTP lets anyone read the repository public, and login do anything but write to that one.
func (a authority) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, password, given := r.BasicAuth()
	if given && name+":"+password != login {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	access := []object{}
	for _, text := range r.URL.Query()["scope"] {
		if scope := strings.Split(text, ":"); scope[1] == "public" {
			access = append(access, object{"type": scope[0], "name": scope[1], "actions": []string{"pull"}})
		} else if given {
			access = append(access, object{"type": scope[0], "name": scope[1], "actions": strings.Split(scope[2], ",")})
		}
	}
	part := func(value object) string {
		encoded, _ := json.Marshal(value)
		return base64.RawURLEncoding.EncodeToString(encoded)
	}
	token := part(object{"typ": "JWT", "alg": "ES256", "x5c": [][]byte{a.der}}) + "." +
		part(object{"iss": "test", "aud": "test", "exp": time.Now().Add(time.Hour).Unix(), "access": access})
	sum := sha256.Sum256([]byte(token))
	x, y, _ := ecdsa.Sign(rand.Reader, a.key, sum[:])
	signature := append(x.FillBytes(make([]byte, 32)), y.FillBytes(make([]byte, 32))...)
	json.NewEncoder(w).Encode(object{"token": token + "." + base64.RawURLEncoding.EncodeToString(signature)})
}

func TestTokensAndTLS(t *testing.T) {
	t.Parallel()
	open, issuer, u := kt.StartRegistry(t), newAuthority(t), as(t, kt.User)
	open.Push(small("public"))
	open.Push(small("private"))
	host := open.Twin(issuer.tokenAuth(t), issuer.tls()).Host

	u.WriteFile(".config/containers/registries.conf", fmt.Sprintf("[[registry]]\nlocation = %q\ninsecure = true\n", host), 0o644)
	u.do("pull", host+"/public").Refuses("unknown authority", "certs.d/"+host+"/ca.crt")
	u.trust(issuer, host)
	u.pull(host + "/public")
	u.do("pull", host+"/private").Refuses("refuses access")
	u.WriteFile(".docker/config.json", authFile(host, "reader:wrong"), 0o600)
	u.do("pull", host+"/private").Refuses("refuses the credentials")
	u.WriteFile(".docker/config.json", authFile(host, login), 0o600)
	u.inside(u.pull(host+"/private").ID, "cat id").Prints("private")
}

// The namespace has no interface but loopback, so no name here can reach a real host.
func TestInAClosedNetwork(t *testing.T) {
	t.Parallel()
	u := as(t, kt.NoRange)
	u.WriteFile(".config/containers/registries.conf", "[[registry]]\nlocation = \"192.0.2.1:5000\"\ninsecure = true\n", 0o644)
	u.WriteFile("registry.yml", "{version: 0.1, storage: {inmemory: {}}, http: {addr: ':5000'}}", 0o644)
	const script = `busybox ip link set lo up; busybox ip addr add 192.0.2.1/32 dev lo; export NO_PROXY=192.0.2.1
		docker-registry serve registry.yml &>log & trap "kill $!" EXIT
		until grep -q listening log; do sleep 0.02; done
		for name in 127.0.0.2:5000/app 192.0.2.1:5000/app host; do kern-pull $name || echo $?; done
		echo secret | kern-login -u me --password-stdin 192.0.2.1:5000 || echo $?`
	u.Run(u.Command("unshare", "--map-root-user", "--net", "bash", "-euc", script)).Prints("125", "125", "125", "125").
		Says("127.0.0.2:5000 has no such image", "192.0.2.1:5000 speaks plain HTTP", `"host" is reserved`, "logging in to 192.0.2.1:5000: 192.0.2.1:5000 speaks plain HTTP")
}
