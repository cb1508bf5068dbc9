package faults

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	kt "kern/lib/kerntest"
)

// A world is a user with the image "base" and the volume "precious", which no verb may harm, and with inputs for each verb.
type world struct {
	*kt.Login
	t        *testing.T
	state    string
	precious string
}

type medium bool

const onDisk, inMemory medium = false, true

func noise(seed byte, size int) string {
	content := make([]byte, size)
	rand.NewChaCha8([32]byte{seed}).Read(content)
	return string(content)
}

// appImage shares its lowest layer with "base", and has files of a subordinate id, links and a deletion.
func appImage(t *testing.T) kt.Image {
	files := kt.Layer{kt.Dir("app", 0o755), kt.Regular("app/large", noise(1, 200<<10), 0o644), kt.Regular("app/gone", "", 0o644)}
	for dir := range 4 {
		files = append(files, kt.Dir(fmt.Sprint("app/", dir), 0o750).Owned(7, 7))
		for file := range 5 {
			files = append(files, kt.Regular(fmt.Sprint("app/", dir, "/f", file), noise(byte(file), 3000), 0o640).Owned(7, 7))
		}
	}
	top := kt.Layer{kt.Dir("app", 0o755), kt.Regular("app/.wh.gone", "", 0), kt.Regular("app/top", "top\n", 0o644), kt.Hardlink("app/twin", "app/top"), kt.Symlink("app/link", "top")}
	return kt.Image{Name: "app:latest", Layers: []kt.Layer{kt.Busybox(t), files, top}}
}

// appIsWhole is a script for a box that has the folder /app of that image.
const appIsWhole = `[ "$(find /app -type f | wc -l) $(cat /app/link /app/*/f? /app/large | wc -c)" = "23 264804" ]`

const dockerfile = `FROM base AS first
COPY --chown=7:7 files /files
RUN --mount=type=cache,target=/cache cp /files/large /cache/ && cp /cache/large /copy
FROM base
COPY --from=first /copy /files/large /
RUN echo made >/made && rm /etc/group
`

const composeFile = `name: shop
services:
  db: {image: base, command: sleep 1000, stop_signal: KILL, volumes: [named:/named, /anonymous, precious:/precious]}
  web: {image: base, command: sleep 1000, stop_signal: KILL, depends_on: [db]}
volumes: {named: {}, precious: {external: true}}
`

func newWorld(t *testing.T, on medium) *world {
	w := &world{Login: kt.As(t, kt.User), t: t, precious: noise(9, 100<<10)}
	w.state = w.Path("state")
	w.Env = append(w.Env, "KERN_STATE_DIR="+w.state)
	if on == inMemory {
		kt.Must(t, os.Mkdir(w.state, 0o700))
		kt.Must(t, unix.Mount("tmpfs", w.state, "tmpfs", 0, fmt.Sprintf("%s,mode=700,uid=%d,gid=%d", roomy, w.UID, w.GID)))
		t.Cleanup(func() { unix.Unmount(w.state, unix.MNT_DETACH) })
	}
	w.StopBoxesAtEnd()
	w.Load("base", nil, kt.Busybox(t))
	w.WriteFile("app.tar", string(kt.Archive(t, appImage(t)).Tar(t)), 0o644)
	w.WriteFile("context/Dockerfile", dockerfile, 0o644)
	w.WriteFile("context/files/large", noise(2, 100<<10), 0o644)
	w.WriteFile("compose.yaml", composeFile, 0o644)
	w.WriteFile("precious", w.precious, 0o644)
	w.Shell(`kern box --image base -i -v precious:/v -- sh -c 'cat >/v/f; chown 7 /v/f' <precious`).Exits(0)
	return w
}

// publish puts the image "app" into a registry, and its name there into $REMOTE.
func (w *world) publish() {
	w.Env = append(w.Env, "REMOTE="+kt.StartRegistry(w.t).Push(appImage(w.t)))
}

func (w *world) asRoot(script string, args ...string) {
	w.t.Helper()
	cmd := w.Command("bash", append([]string{"-ec", script, "bash"}, args...)...)
	cmd.SysProcAttr.Credential = nil
	w.Run(cmd).Exits(0)
}

func (w *world) verify(when string) {
	w.t.Helper()
	faults := faultsOf(w.state, false)
	if kept, _ := os.ReadFile(filepath.Join(w.state, "volumes/precious/data/f")); string(kept) != w.precious {
		faults = append(faults, "the volume has changed")
	}
	if names, _ := os.ReadFile(filepath.Join(w.state, "images/names")); !strings.Contains(string(names), "/base:latest ") {
		faults = append(faults, "the image base has lost its name")
	}
	if len(faults) > 0 {
		w.t.Fatalf("%s:\n%s", when, strings.Join(faults, "\n"))
	}
}

// verifySwept repeats kern gc, since the last box may still be clearing up after itself.
func (w *world) verifySwept() {
	w.t.Helper()
	var faults []string
	defer func() {
		if len(faults) > 0 {
			w.t.Errorf("after kern gc:\n%s", strings.Join(faults, "\n"))
		}
	}()
	kt.Eventually(w.t, "nothing is left over", func() bool {
		w.Kern("gc").Exits(0).Quietly()
		faults = faultsOf(w.state, true)
		return len(faults) == 0
	})
}
