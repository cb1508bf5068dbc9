// Command kern-diff lists what a box has changed in its root.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kern/kern-box/internal/format"
	"kern/kern-box/internal/verb"
	"kern/lib/boxroot"
	"kern/lib/boxstore"
	"kern/lib/cli"
	"kern/lib/idmap"
	"kern/lib/layerfs"
	"kern/lib/userns"
)

var command = cli.Command{
	Verb:     "diff",
	Usage:    "[--json] BOX",
	About:    "List the files that a box has added (A), changed (C) or deleted (D) in its root. What is in mounts is left out.",
	Examples: []string{"kern diff db", `kern diff --json db | jq -r '.[] | select(.kind == "added") | .path'`},
}

type change struct {
	Kind string `json:"kind"`
	Path string `json:"path"`
}

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	asJSON := flags.Bool("json", false, "print a JSON array")
	box, err := verb.One(command, flags, args)
	if err != nil {
		return err
	}
	return userns.Run(idmap.Owner{}, func(userns.Space) error {
		root, err := boxroot.Reopen(box.Store.State, &box.Spec)
		if err != nil {
			return err
		}
		w := walker{lower: root.Files}
		// Through a root, so that a running box cannot swap a folder for a link to the host's.
		if w.upper, err = os.OpenRoot(box.Path(boxstore.UpperDir)); err == nil {
			err = w.walk("/", false)
		} else if box.Spec.ReadOnly && errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
		if err != nil {
			return err
		}
		slices.SortFunc(w.changes, func(a, b change) int { return strings.Compare(a.Path, b.Path) })
		if *asJSON {
			return format.JSON(w.changes, "")
		}
		out := bufio.NewWriter(os.Stdout)
		for _, c := range w.changes {
			fmt.Fprintln(out, strings.ToUpper(c.Kind[:1]), cli.Printable(c.Path))
		}
		return out.Flush()
	})
}

type walker struct {
	upper   *os.Root
	lower   *layerfs.Stack
	changes []change
}

// walk lists a folder of the writable layer. Below an opaque one, the image's files no longer show.
func (w *walker) walk(dir string, opaque bool) error {
	if len(dir) > unix.PathMax {
		return fmt.Errorf("%.60s...: the path is longer than %d bytes", dir, unix.PathMax)
	}
	folder, err := w.upper.OpenFile("."+dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if errors.Is(err, fs.ErrNotExist) { // removed since it was listed
		return nil
	} else if err != nil {
		return err
	}
	opaque = opaque || layerfs.IsOpaque(fmt.Sprint("/proc/self/fd/", folder.Fd(), "/"))
	entries, err := folder.ReadDir(0)
	folder.Close()
	if err != nil {
		return err
	}
	listed := map[string]bool{}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		below, err := w.lower.Lstat(name)
		listed[entry.Name()] = true
		switch {
		case err != nil:
			return err
		case entry.Type()&fs.ModeCharDevice != 0: // a box can make no other device than a whiteout
			if below != nil {
				w.changes = append(w.changes, change{"deleted", name})
			}
		case below == nil:
			w.changes = append(w.changes, change{"added", name})
		default:
			w.changes = append(w.changes, change{"changed", name})
		}
		if entry.IsDir() {
			if err := w.walk(name, opaque); err != nil {
				return err
			}
		}
	}
	if !opaque {
		return nil
	}
	hidden, err := w.lower.Names(dir)
	for _, name := range hidden {
		if !listed[name] {
			w.changes = append(w.changes, change{"deleted", path.Join(dir, name)})
		}
	}
	return err
}
