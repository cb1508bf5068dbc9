package builder

import (
	"errors"
	"fmt"
	"io"

	"kern/kern-build/internal/layer"
	"kern/lib/imagestore"
)

// A workdir is a WORKDIR, which makes its folder for the stage's user.
type workdir struct{ *stage }

func (j workdir) describe(hash io.Writer) {
	fmt.Fprintf(hash, "%q %q\n", j.image.Config.WorkingDir, j.image.Config.User)
}

func (j workdir) make(below layer.Stack, _ io.Writer) (*imagestore.Layer, error) {
	files := j.Store.Files(below)
	target, err := files.Resolve(j.image.Config.WorkingDir, nil)
	if err != nil {
		return nil, err
	} else if entry, _ := files.Lstat(target); entry != nil && entry.IsDir() {
		return nil, nil
	}
	a, err := j.parseAttributes(j.image.Config.User, "")
	if err != nil {
		return nil, fmt.Errorf("USER %s: %w", j.image.Config.User, errors.Unwrap(err))
	}
	return j.writeLayer(below, below, a, func(w *writing) error { return w.makeFolder(target) })
}

func (j workdir) history() string                     { return "WORKDIR " + j.image.Config.WorkingDir }
func (workdir) identify(_, _ io.Writer) (bool, error) { return true, nil }
func (workdir) read(_, _ io.Writer) error             { return nil }
func (workdir) close()                                {}
