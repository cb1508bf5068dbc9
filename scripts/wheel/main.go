// Command wheel packs the Python SDK with kern's executables, and prints the name of the file.
// setuptools would take the package for pure Python, and must itself be fetched.
//
//	wheel PROJECT BIN LICENSES ARCH OUT
package main

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

//go:embed launcher.py
var launcher []byte

func main() {
	log.SetFlags(0)
	log.SetPrefix("wheel: ")
	if len(os.Args) != 6 {
		log.Fatal("usage: wheel PROJECT BIN LICENSES ARCH OUT")
	}
	source, bin, licenses, arch, out := os.Args[1], os.Args[2], os.Args[3], os.Args[4], os.Args[5]
	p := readProject(filepath.Join(source, "pyproject.toml"))
	module := strings.ReplaceAll(p.Name, "-", "_")
	stem := module + "-" + p.Version
	// The executables are static, so any C library will do.
	platforms := []string{"manylinux_2_17_" + arch, "musllinux_1_1_" + arch}

	var w wheel
	w.zip = zip.NewWriter(&w.content)
	w.addTree(module, filepath.Join(source, module), 0o644)
	w.addTree(module+"/bin", bin, 0o755)
	w.add(stem+".data/scripts/kern-mcp", launcher, 0o755)
	info := stem + ".dist-info/"
	w.addTree(info+"licenses", licenses, 0o644)
	w.add(info+"METADATA", p.metadata(), 0o644)
	w.add(info+"WHEEL", []byte("Wheel-Version: 1.0\nGenerator: kern\nRoot-Is-Purelib: false\nTag: py3-none-"+strings.Join(platforms, "\nTag: py3-none-")+"\n"), 0o644)
	w.add(info+"RECORD", []byte(w.record+info+"RECORD,,\n"), 0o644)
	check(w.zip.Close())

	name := stem + "-py3-none-" + strings.Join(platforms, ".") + ".whl"
	check(os.WriteFile(filepath.Join(out, name), w.content.Bytes(), 0o644))
	fmt.Println(name)
}

type wheel struct {
	content bytes.Buffer
	zip     *zip.Writer
	record  string
}

func (w *wheel) add(name string, content []byte, mode fs.FileMode) {
	header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Date(1980, 1, 2, 0, 0, 0, 0, time.UTC)}
	header.SetMode(mode)
	file, err := w.zip.CreateHeader(header)
	check(err)
	_, err = file.Write(content)
	check(err)
	sum := sha256.Sum256(content)
	w.record += fmt.Sprintf("%s,sha256=%s,%d\n", name, base64.RawURLEncoding.EncodeToString(sum[:]), len(content))
}

// addTree leaves out what running the SDK from a clone may have left there.
func (w *wheel) addTree(prefix, dir string, mode fs.FileMode) {
	check(fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (name == "bin" || entry.Name() == "__pycache__") {
			return fs.SkipDir
		} else if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		w.add(path.Join(prefix, name), content, mode)
		return err
	}))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
