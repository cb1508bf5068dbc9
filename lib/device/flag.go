package device

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"kern/lib/boxspec"
)

// Parse parses HOST[:BOX][:PERMISSIONS], and looks at no file.
func Parse(text string) (granted boxspec.Device, err error) {
	parts := strings.Split(text, ":")
	if last := parts[len(parts)-1]; len(parts) > 1 && strings.Trim(last, "rwm") == "" {
		if parts = parts[:len(parts)-1]; !strings.Contains(last, "r") || !strings.Contains(last, "w") {
			return granted, fmt.Errorf("--device %s: a device is granted for both reading and writing, or not at all; write rw", text)
		}
	}
	if len(parts) > 2 || !path.IsAbs(parts[0]) || !path.IsAbs(parts[len(parts)-1]) {
		return granted, fmt.Errorf("--device %s: write HOST[:BOX], with absolute paths", text)
	}
	return boxspec.Device{Path: path.Clean(parts[0]), BoxPath: path.Clean(parts[len(parts)-1])}, nil
}

// Expand checks a device or, for a folder such as /dev/dri, each node below it, and returns those.
func Expand(granted boxspec.Device) (nodes []boxspec.Device, err error) {
	if info, err := os.Stat(granted.Path); err != nil || !info.IsDir() {
		_, err := Check(granted.Path)
		return []boxspec.Device{granted}, err
	}
	err = fs.WalkDir(os.DirFS(granted.Path), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type()&fs.ModeDevice != 0 {
			nodes = append(nodes, boxspec.Device{Path: filepath.Join(granted.Path, name), BoxPath: path.Join(granted.Target(), name)})
			_, err = Check(nodes[len(nodes)-1].Path)
		}
		return err
	})
	if err == nil && len(nodes) == 0 {
		err = errors.New("the folder " + granted.Path + " has no device in it; share a folder with -v")
	}
	return nodes, err
}
