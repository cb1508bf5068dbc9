// Package ingest brings images into the store: it fetches, verifies and unpacks
// their layers as concurrent streams, and publishes an image once all have passed.
package ingest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"kern/kern-pull/internal/oci"
	"kern/kern-pull/internal/progress"
	"kern/kern-pull/internal/unpack"
	"kern/lib/cli"
	"kern/lib/imagestore"
	"kern/lib/state"
	"kern/lib/userns"
)

// A Session is one command's use of the store.
type Session struct {
	Store *imagestore.Writer
	Host  *unpack.Host
	Quiet bool // it shows no progress
}

// Run calls work with a session. The process must be inside space.
func Run(space userns.Space, work func(*Session) error) error {
	dir, err := state.Open()
	if err != nil {
		return err
	}
	warn := func(err error) { cli.Notice("%v", err) }
	s := &Session{Host: unpack.NewHost(space)}
	if s.Store, err = imagestore.Open(dir).Write(warn); err == nil {
		err = work(s)
		if err := s.Store.Close(); err != nil {
			warn(err)
		}
	}
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return fmt.Errorf("%w; free some space, for instance with 'kern rmi'", err)
	} else if err == nil {
		s.Host.Report()
	}
	return err
}

// Announce prints an image: for a program as one JSON line, and for a person as a sentence.
func Announce(verb string, line imagestore.Line, image imagestore.Image, asked oci.Platform) error {
	if !asked.Runs(image.Platform) {
		cli.Notice("%s is for %s, which this machine cannot run without an emulator", line.Image, image.Platform)
	}
	if !progress.IsTerminal(os.Stdout) {
		return json.NewEncoder(os.Stdout).Encode(line)
	}
	_, err := fmt.Printf("%s %s (id %s)\n", verb, line.Image, imagestore.ShortID(line.ID))
	if err == nil && line.Digest != "" {
		_, err = fmt.Println("Digest:", line.Digest)
	}
	return err
}
