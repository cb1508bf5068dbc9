package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"kern/lib/imagestore"
	"kern/lib/sibling"
)

// maxImageLine is far above any line that kern-pull prints.
const maxImageLine = 4096

func (o *options) namesStoredImage() bool { return o.image != "" && o.image != imagestore.HostImage }

// holdImage finds the image that --image or stdin names, and pulls it if need be.
func (o *options) holdImage(store imagestore.Store) (name string, held *imagestore.Held, err error) {
	if o.image == "" {
		o.usedStdin = true
		line, err := readImageLine(os.Stdin)
		if err != nil {
			return "", nil, err
		}
		held, err = store.Use(line.ID)
		return line.Image, held, err
	}
	if o.pull != "always" {
		if held, err = store.Use(o.image); !errors.Is(err, imagestore.ErrNotFound) {
			return o.image, held, err
		}
	}
	if o.pull == "never" || o.plan {
		return "", nil, fmt.Errorf("image %s would have to be pulled, which --pull never and --plan do not do; run 'kern pull %[1]s' first", o.image)
	}
	output, err := sibling.Run("kern-pull", "--", o.image)
	if err != nil {
		return "", nil, err
	}
	var line imagestore.Line
	if err := json.Unmarshal(output, &line); err != nil {
		return "", nil, fmt.Errorf("kern-pull named no image: %w", err)
	}
	if held, err = store.Use(line.ID); errors.Is(err, imagestore.ErrNotFound) { // removed in that moment
		return o.holdImage(store)
	}
	return o.image, held, err
}

// readImageLine reads a byte at a time, so that what follows the line is left for the workload.
func readImageLine(stdin *os.File) (line imagestore.Line, err error) {
	const fix = "give --image REF or --rootfs DIR, or pipe in the output of 'kern pull'"
	var text []byte
	if !term.IsTerminal(int(stdin.Fd())) {
		for next := make([]byte, 1); len(text) < maxImageLine; text = append(text, next[0]) {
			if _, err := io.ReadFull(stdin, next); err != nil || next[0] == '\n' {
				break
			}
		}
	}
	if len(text) == 0 {
		return line, errors.New("the box has no root; " + fix)
	}
	if json.Unmarshal(text, &line) != nil || line.ID == "" {
		return line, fmt.Errorf("stdin starts with %.40q, which names no image; %s", text, fix)
	}
	return line, nil
}

// input is what the workload reads, or nil.
func (o *options) input() *os.File {
	if !o.interactive {
		return nil
	}
	if o.usedStdin && o.terminal {
		if tty, err := os.Open("/dev/tty"); err == nil {
			return tty
		}
	}
	return os.Stdin
}
