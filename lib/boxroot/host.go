package boxroot

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kern/lib/boxspec"
	"kern/lib/imagestore"
	"kern/lib/state"
)

// hostPaths is all that the host image takes from the host. Of /etc it names
// only what programs need in order to run, since any other file may be a secret.
var hostPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store",
	"/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/ld-musl-*.path", "/etc/alternatives",
	"/etc/os-release", "/etc/debian_version", "/etc/localtime", "/etc/timezone",
	"/etc/protocols", "/etc/services", "/etc/mime.types", "/etc/terminfo", "/etc/fonts", "/etc/matplotlibrc",
	"/etc/python3*", "/etc/java-*-openjdk",
	"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ca-certificates/extracted",
	"/etc/pki/ca-trust/extracted", "/etc/pki/tls/cert.pem", "/etc/pki/tls/certs/ca-bundle.crt",
}

// hiddenHostPaths hold configuration, and so perhaps credentials, in the midst of programs.
var hiddenHostPaths = []string{"/usr/etc", "/usr/local/etc", "/usr/local/var"}

var hostSkeleton = []entry{
	{path: "etc", mode: dir}, {path: "home", mode: dir}, {path: "run", mode: dir}, {path: "var", mode: dir},
	{path: "root", mode: fs.ModeDir | 0o700},
	{path: "tmp", mode: fs.ModeDir | fs.ModeSticky | 0o777},
	{path: "var/tmp", mode: fs.ModeDir | fs.ModeSticky | 0o777},
	{"etc/passwd", file, "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n"},
	{"etc/group", file, "root:x:0:\nnogroup:x:65534:\n"},
	{"etc/nsswitch.conf", file, "passwd: files\ngroup: files\nhosts: files dns\n"},
}

// Host returns the root made of the host's own programs and libraries.
func Host(stateDir state.Dir) (*Root, error) {
	root := &Root{Dir: string(stateDir), Config: imagestore.Config{Cmd: []string{"sh"}}}
	entries := slices.Clone(hostSkeleton)
	for _, path := range presentHostPaths() {
		info, err := os.Lstat(path)
		if err != nil {
			continue
		}
		for i := 1; i < len(path); i++ {
			if path[i] == '/' {
				entries = append(entries, entry{path: path[:i], mode: dir})
			}
		}
		if target, err := os.Readlink(path); err == nil {
			entries = append(entries, entry{path, link, target})
			continue
		}
		mountPoint := entry{path: path, mode: file}
		if info.IsDir() {
			mountPoint.mode = dir
		}
		entries = append(entries, mountPoint)
		root.Mounts = append(root.Mounts, boxspec.Mount{Source: path, Target: path, ReadOnly: true})
	}
	for _, path := range hiddenHostPaths {
		if info, err := os.Lstat(path); err == nil && info.IsDir() {
			root.Mounts = append(root.Mounts, boxspec.Mount{Target: path, ReadOnly: true})
		}
	}
	for _, layerEntries := range [][]entry{entries, mountPoints} {
		layer, err := builtinLayer(stateDir, layerEntries)
		if err != nil {
			return nil, err
		}
		root.Layers = append(root.Layers, layer)
	}
	return root.withFiles(), nil
}

// presentHostPaths expands the patterns, all of which are in /etc, with one listing.
func presentHostPaths() []string {
	var inEtc, paths []string
	if etc, err := os.Open("/etc"); err == nil {
		inEtc, _ = etc.Readdirnames(0)
		etc.Close()
	}
	for _, pattern := range hostPaths {
		if !strings.Contains(pattern, "*") {
			paths = append(paths, pattern)
			continue
		}
		for _, name := range inEtc {
			if matches, _ := filepath.Match(pattern[len("/etc/"):], name); matches {
				paths = append(paths, "/etc/"+name)
			}
		}
	}
	slices.Sort(paths)
	return paths
}
