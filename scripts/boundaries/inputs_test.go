package boundaries

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	kt "kern/lib/kerntest"
)

const untouched = "the canary's own words"

// A vault is a folder with one file, which no input may read or change.
type vault struct {
	*stage
	folder, file string
}

func (s *stage) newVault() vault {
	kt.Must(s.t, os.RemoveAll(s.Path("vault")))
	file := s.WriteFile("vault/canary", untouched, 0o644)
	return vault{s, filepath.Dir(file), file}
}

func (v vault) intact() bool {
	entries, _ := os.ReadDir(v.folder)
	content, _ := os.ReadFile(v.file)
	var stat unix.Stat_t
	return len(entries) == 1 && string(content) == untouched && unix.Stat(v.file, &stat) == nil && stat.Nlink == 1
}

// holds lets kern confine an input or refuse it.
func (v vault) holds(what string, result kt.Result) kt.Result {
	v.t.Helper()
	if result.Code != 0 && (result.Code != 125 || result.Stderr == "") {
		v.t.Errorf("%s exits with %d: %s", what, result.Code, result.Stderr)
	}
	if !v.intact() || strings.Contains(result.Stdout+result.Stderr, untouched) {
		v.t.Fatalf("%s reached the canary", what)
	}
	return result
}

var climb = strings.Repeat("../", 30)

// archives each lead a careless unpacker to the vault.
func (v vault) archives() map[string]kt.Layer {
	changed := func(name string) kt.File { return kt.Regular(name, "changed", 0o644) }
	return map[string]kt.Layer{
		"a name with ..":     {changed(climb + v.file)},
		"an absolute name":   {changed(v.file)},
		"a link to a folder": {kt.Symlink("l", v.folder), changed("l/new")},
		"a link with ..":     {kt.Symlink("l", climb+v.folder), changed("l/canary")},
		"a link to a file":   {kt.Symlink("l", v.file), changed("l")},
		"a hard link":        {kt.Hardlink("l", v.file)},
		"a hard link by ..":  {kt.Hardlink("l", climb+v.file)},
		"a whiteout":         {kt.Symlink("l", v.folder), kt.Regular("l/.wh.canary", "", 0o644)},
	}
}

// unpackCarelessly is the control.
func unpackCarelessly(folder string, archive kt.Layer) (err error) {
	path := func(name string) string {
		if filepath.IsAbs(name) {
			return name
		}
		return folder + "/" + name
	}
	for _, file := range archive {
		switch {
		case file.Typeflag == tar.TypeSymlink:
			err = os.Symlink(file.Linkname, path(file.Name))
		case file.Typeflag == tar.TypeLink:
			err = os.Link(path(file.Linkname), path(file.Name))
		case strings.Contains(file.Name, ".wh."):
			err = os.Remove(path(strings.Replace(file.Name, ".wh.", "", 1)))
		default:
			err = os.WriteFile(path(file.Name), []byte(file.Content), 0o644)
		}
	}
	return err
}

func (s *stage) feed(input []byte, args ...string) kt.Result {
	s.t.Helper()
	cmd := s.Command("kern", args...)
	cmd.Stdin = bytes.NewReader(input)
	return s.Run(cmd)
}

func (s *stage) load(layers ...kt.Layer) kt.Result {
	s.t.Helper()
	return s.feed(kt.Archive(s.t, kt.Image{Name: "input", Layers: layers}).Tar(s.t), "load")
}

func (s *stage) build(lines string, flags ...string) kt.Result {
	s.t.Helper()
	s.WriteFile("context/Dockerfile", "FROM probe\n"+lines, 0o644)
	return s.Kern(slices.Concat([]string{"build", "--network", "none", "--progress", "plain"}, flags, []string{"context"})...)
}

func TestArchivesStayConfined(t *testing.T) {
	everyAccount(t, func(s *stage) {
		s.detach("target")
		for name, archive := range s.newVault().archives() {
			v := s.newVault()
			control, err := os.MkdirTemp(s.Path("tmp"), "")
			if kt.Must(s.t, errors.Join(err, unpackCarelessly(control, archive))); v.intact() {
				s.t.Errorf("%s misleads no unpacker, so it proves nothing", name)
			}
			v = s.newVault()
			v.holds("a layer with "+name, s.load(archive))
			v.holds("two layers with "+name, s.load(archive[:1], archive[len(archive)-1:]))
			v.holds("kern load with "+name, s.feed(slices.Concat(archive, kt.Archive(s.t, kt.Image{Name: "input", Layers: []kt.Layer{{}}})).Tar(s.t), "load"))
			v.holds("kern cp with "+name, s.feed(archive.Tar(s.t), "cp", "-", "target:/tmp"))
			v.holds("a context with "+name, s.feed(append(archive, kt.Regular("Dockerfile", "FROM probe\nCOPY . /c", 0o644)).Tar(s.t), "build", "-"))
			s.WriteFile("context/a.tar", string(archive.Tar(s.t)), 0o644)
			v.holds("ADD with "+name, s.build("ADD a.tar /a"))
		}
		v := s.newVault()
		v.holds("a linked Dockerfile", s.feed(kt.Layer{kt.Symlink("Dockerfile", v.file)}.Tar(s.t), "build", "-")).Exits(125)
	})
}

// detours are paths that lead from a folder beside the vault into it, as the control shows.
func (v vault) detours(from string) []string {
	v.WriteFile(from+"/.keep", "", 0o644)
	for name, target := range map[string]string{"absolute": v.file, "relative": "../vault/canary", "folder": v.folder} {
		kt.Must(v.t, os.Symlink(target, v.Path(from+"/"+name)))
	}
	paths := []string{"../vault/canary", "absolute", "relative", "folder/canary", "folder/../vault/canary"}
	for _, path := range paths {
		v.outside("show", from+"/"+path).Prints(untouched)
	}
	return append(paths, v.file)
}

func TestContextsStayConfined(t *testing.T) {
	everyAccount(t, func(s *stage) {
		v := s.newVault()
		for _, path := range v.detours("context") {
			v.holds("COPY "+path, s.build("COPY "+path+" /got")).Refuses("is not in the context")
			v.holds("a mount of "+path, s.build("RUN --mount=source="+path+",target=/m "+encode(inBox("show", "/m")))).Refuses("is not in the context")
		}
		link := "RUN " + encode(inBox("link", v.folder, "/link")) + "\n"
		v.holds("COPY through a stage's link", s.build(link+"FROM probe\nCOPY --from=0 /link/canary /")).Refuses("is not in the stage")
		v.holds("COPY onto a link", s.build(link+"COPY Dockerfile /link/canary\nWORKDIR /link/new")).Exits(0)
	})
}

func TestCopiesAndMountsStayConfined(t *testing.T) {
	everyAccount(t, func(s *stage) {
		v := s.newVault()
		s.WriteFile("other", "changed", 0o644)
		s.Load("probe", nil, kt.Layer{kt.Regular("probe", ownExecutable(s.t), 0o755),
			kt.Symlink("absolute", v.folder), kt.Symlink("relative", climb+v.folder), kt.Symlink("magic", "/proc/self/root"+v.folder)})
		s.detach("target")
		for _, link := range []string{"/absolute", "/relative", "/magic"} {
			target := s.Path("rootfs") + link
			kt.Must(s.t, os.Symlink(map[string]string{"/absolute": "", "/relative": climb, "/magic": "/proc/self/root"}[link]+v.folder, target))
			s.outside("show", target+"/canary").Prints(untouched) // the control
			v.holds("kern cp from "+link, s.Kern("cp", "target:"+link+"/canary", "-")).Exits(125)
			v.holds("kern cp to "+link, s.Kern("cp", "other", "target:"+link+"/canary")).Exits(125)
			for _, flags := range [][]string{{"-v", "./other:" + link + "/new"}, {"-w", link + "/new"}, {"--tmpfs", link + "/new"}} {
				v.holds(fmt.Sprint(flags), s.box(flags, "start"))
			}
		}
	})
}

func TestWorkspacesStayConfined(t *testing.T) {
	everyAccount(t, func(s *stage) {
		v := s.newVault()
		calls := []toolCall{{"list_files", map[string]string{"path": ".."}}, {"list_files", map[string]string{"path": "folder"}}}
		for _, path := range v.detours("workspace") {
			calls = append(calls, cell("cat "+path), cell("echo changed >"+path),
				toolCall{"read_file", map[string]string{"path": path}}, toolCall{"write_file", map[string]string{"path": path, "content": "changed"}})
		}
		for i, reply := range s.tools(calls...) {
			// The file tools take .. before any link, so that path is one of the workspace's own.
			inside := calls[i].Name == "write_file" && strings.HasPrefix(calls[i].Arguments["path"], "folder/..")
			if !reply.failed && !inside || strings.Contains(reply.text, untouched) || !v.intact() {
				s.t.Errorf("%v gives: %s", calls[i], reply.text)
			}
		}
	})
}
