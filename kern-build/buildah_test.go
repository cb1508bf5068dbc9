package main

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	docker "github.com/moby/docker-image-spec/specs-go/v1"

	kt "kern/lib/kerntest"
)

const makeContext = `cd context; mkdir -p src/sub src/empty links logs
echo alpha >a.txt; echo beta >b.txt; echo spaced >'two words.txt'; echo 'echo run' >run.sh; chmod 755 run.sh
echo main >src/main.c; echo header >src/main.h; echo deep >src/sub/deep.c; chmod 640 src/main.h; chmod 700 src/empty
ln -s ../a.txt links/to-a; ln -s /nowhere links/dangling
echo 1 >logs/a.log; echo 2 >logs/keep.log; echo 3 >src/sub/x.tmp
printf '# comment\nlogs/*\n!logs/keep.log\n**/*.tmp\n' >.dockerignore
gzip <a.txt >plain.gz
tar --create --file packed.tar --owner=11 --group=12 --mtime=2020-02-03 --exclude=x.tmp src links; gzip -k packed.tar; xz -k packed.tar
find . -type f -exec touch --date 2020-02-03 {} +
cd; echo hush >token
printf 'FROM base\nONBUILD COPY a.txt /copied\nONBUILD ENV TRIGGERED=1\n' >Triggers
kern build -t triggers -f Triggers context
echo FROM base | kern build -t base - # which gives it the history that buildah needs
kern save base | podman load
buildah build --format=docker --identity-label=false -t triggers -f ~/Triggers context`

// Each case in testdata/cases is built by kern and by buildah. Where buildah lacks a feature or departs from
// Docker's documentation, it builds NAME.buildah, which says why. kern's image is compared with buildah's
// twice: as kern has it, and as Podman has it after loading it.
func TestAgainstBuildah(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.WithPodman().Shell(makeContext).Exits(0)
	server := httptest.NewServer(http.FileServer(http.Dir(u.Path("context"))))
	defer server.Close()

	files, err := filepath.Glob("testdata/cases/*.Dockerfile")
	kt.Must(t, err)
	var names []string
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".Dockerfile")
		text, err := os.ReadFile(file)
		kt.Must(t, err)
		twin, err := os.ReadFile(strings.TrimSuffix(file, "Dockerfile") + "buildah")
		if err != nil {
			twin = text
		}
		flags := []string{"--build-arg", "SERVER=" + server.URL, "--network", "none", "context"}
		if given := regexp.MustCompile(`(?m)^# flags: (.*)`).FindSubmatch(text); given != nil {
			flags = append(strings.Fields(string(given[1])), flags...)
		}
		u.Kern(append([]string{"build", "-t", "localhost/kern:" + name, "-f", u.WriteFile(name, string(text), 0o644)}, flags...)...).Exits(0)
		u.Buildah(append([]string{"build", "--format=docker", "--identity-label=false", "--pull-never",
			"-t", "buildah:" + name, "-f", u.WriteFile(name, string(twin), 0o644)}, flags...)...).Exits(0)
		names = append(names, name)
	}
	if len(names) < 40 {
		t.Fatalf("only %d cases were found", len(names))
	}
	u.Shell("kern save localhost/kern | podman load").Exits(0)
	u.Podman("unshare", "bash", "-euc", `mkdir -p out/{kern,buildah}
		podman images --format '{{.ID}} {{.Repository}}/{{.Tag}}' | grep -E '/(kern|buildah)/' | while read -r id name; do
			(cd "$(podman image mount "$id")" && `+kt.PackTree+`) >"out/${name#*/}"
		done
		podman image unmount --all`).Exits(0)

	for _, name := range names {
		read := func(maker string) kt.Tree {
			stream, err := os.ReadFile(u.Path("out/" + maker + "/" + name))
			kt.Must(t, err)
			tree := kt.ReadTree(t, string(stream))
			delete(tree, "/") // whose mode no layer holds
			return tree
		}
		want, own := withoutMountPoints(read("buildah")), u.tree("localhost/kern:"+name)
		delete(own, "/")
		if report := own.Differences(want); report != "" {
			t.Errorf("%s: kern's files differ from buildah's:\n%s", name, report)
		}
		if report := read("kern").Differences(own); report != "" {
			t.Errorf("%s: Podman loaded other files than kern has:\n%s", name, report)
		}
		theirs := u.Buildah("inspect", "--type=image", "--format={{printf \"%s\" .Config}}", "buildah:"+name).Exits(0).Stdout
		if got, want := settingsOf(t, u.config("localhost/kern:"+name)), settingsOf(t, theirs); got != want {
			t.Errorf("%s: kern's configuration is\n%s\nand buildah's\n%s", name, got, want)
		}
	}
}

// withoutMountPoints drops those that buildah leaves in an image, and Docker does not.
func withoutMountPoints(tree kt.Tree) kt.Tree {
	maps.DeleteFunc(tree, func(name string, file kt.File) bool {
		return file.Content == "" && slices.Contains([]string{"/dev", "/proc", "/sys", "/run", "/run/.containerenv", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf"}, name)
	})
	return tree
}

func settingsOf(t *testing.T, document string) string {
	image := kt.Decode[docker.DockerOCIImage](t, document)
	if image.Config.WorkingDir == "/" {
		image.Config.WorkingDir = ""
	}
	slices.Sort(image.Config.Env)
	settings, err := json.Marshal([]any{image.Config, image.Author, image.OS, image.Architecture})
	kt.Must(t, err)
	return string(settings)
}
