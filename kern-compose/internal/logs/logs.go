// Package logs prints the logs of several boxes as one, each line after the name of its box.
package logs

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"kern/lib/boxlog"
	"kern/lib/boxstore"
	"kern/lib/cli"
	"kern/lib/watch"
)

// maxLine is where a line is split, so that output with no newline takes bounded memory.
const maxLine = 64 << 10

// A View is some logs, and how to print them.
type View struct {
	Lines                int // from the end of each; negative for all
	Since, Until         time.Time
	Timestamps, NoPrefix bool
	Color                bool
	Width                int // of the longest name

	mu      sync.Mutex
	out     *bufio.Writer
	sources []*source
	watcher *watch.Watcher
}

type source struct {
	*boxlog.Reader
	name, prefix string
	partial      [3]line // by stream
}

type line struct {
	at   time.Time
	text []byte
}

// Follow has the view print what is added to its logs, from now on. It calls failed if it cannot go on.
func (v *View) Follow(failed func(error)) (err error) {
	if v.watcher, err = watch.New(); err != nil {
		return err
	}
	go func() {
		for range v.watcher.C {
			if err := v.catchUp(); err != nil {
				failed(err)
				return
			}
		}
	}()
	return nil
}

// Add prints a box's log so far, and with Follow the rest as it comes.
func (v *View) Add(box *boxstore.Box, name string) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.out == nil {
		v.out = bufio.NewWriterSize(os.Stdout, 16<<10)
	}
	s := &source{Reader: boxlog.NewReader(box.Dir), name: name, prefix: fmt.Sprintf("%-*s | ", v.Width, cli.Printable(name))}
	if v.NoPrefix {
		s.prefix = ""
	} else if v.Color {
		s.prefix = fmt.Sprintf("\x1b[%dm%s\x1b[0m", 32+len(v.sources)%5, s.prefix)
	}
	if v.watcher != nil {
		if err := v.watcher.Add(box.Path(boxlog.Dir)); err != nil && !os.IsNotExist(err) { // of a box that has just been removed
			return err
		}
	}
	if err := s.Seek(v.Lines, v.Since); err != nil {
		return err
	}
	v.sources = append(v.sources, s)
	return cmp.Or(v.read(s), v.out.Flush())
}

func (v *View) catchUp() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, s := range v.sources {
		if err := cmp.Or(v.read(s), v.out.Flush()); err != nil {
			return err
		}
	}
	return nil
}

func (v *View) read(s *source) error {
	return s.Read(func(stream boxlog.Stream, at time.Time, output []byte) error {
		if !v.Until.IsZero() && at.After(v.Until) {
			return nil
		}
		partial := &s.partial[min(stream, boxlog.Stderr)]
		for text := range bytes.Lines(output) {
			if len(partial.text) == 0 {
				partial.at = at
			}
			if partial.text = append(partial.text, text...); text[len(text)-1] == '\n' || len(partial.text) >= maxLine {
				if err := v.print(s, partial); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (v *View) print(s *source, l *line) error {
	v.out.WriteString(s.prefix)
	if v.Timestamps {
		v.out.WriteString(l.at.UTC().Format("2006-01-02T15:04:05.000000000Z "))
	}
	v.out.Write(bytes.TrimSuffix(l.text, []byte{'\n'}))
	l.text = l.text[:0]
	return v.out.WriteByte('\n') // the writer keeps the first error
}

// Finish prints the rest of each log, with any last line that has no end.
func (v *View) Finish() error {
	err := v.catchUp()
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, s := range v.sources {
		for _, partial := range slices.DeleteFunc(s.partial[:], func(l line) bool { return len(l.text) == 0 }) {
			err = cmp.Or(err, v.print(s, &partial), v.out.Flush())
		}
		if s.Missed {
			cli.Notice("the log of %s was rotated faster than it was read, so a part is missing here", s.name)
		}
	}
	v.sources = nil
	return err
}
