// Package progress shows the steps of a build on stderr: live on a terminal, and as plain lines elsewhere.
package progress

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"kern/lib/cli"
)

// A Mode is a value of --progress.
type Mode string

// The modes.
const (
	Auto  Mode = "auto"
	Live  Mode = "tty"
	Plain Mode = "plain"
	Quiet Mode = "quiet"
)

const (
	interval  = 100 * time.Millisecond
	liveLines = 6 // of each running step's output
)

// A Display shows one build.
type Display struct {
	mode Mode

	mu      sync.Mutex
	running []*Step
	drawn   int // lines that the next frame replaces
	redraw  *time.Timer
}

// New returns a display with nothing on it.
func New(mode Mode) *Display {
	if mode == Auto {
		if mode = Plain; term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb" {
			mode = Live
		}
	}
	return &Display{mode: mode}
}

// Start shows a step, such as "[2/5]" and its instruction.
func (d *Display) Start(label, text string) *Step {
	s := &Step{display: d, label: cli.Printable(label), text: Summary(text), started: time.Now()}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.running = append(d.running, s); d.mode == Plain {
		d.print(s.label + " " + s.text)
	} else {
		d.print()
	}
	return s
}

// Finish ends a step. If it has failed, the end of its output stays on the screen.
func (s *Step) Finish(cached bool, err error) {
	d := s.display
	d.mu.Lock()
	defer d.mu.Unlock()
	s.endLine()
	d.running = slices.DeleteFunc(d.running, func(other *Step) bool { return other == s })
	result := s.elapsed()
	switch {
	case errors.Is(err, context.Canceled):
		result = "cancelled"
	case err != nil:
		result = "FAILED"
	case cached:
		result = "cached"
	case d.mode == Plain:
		result = "done in " + result
	}
	switch {
	case d.mode == Plain:
		d.print(s.label + " " + result)
	case result == "FAILED":
		d.print(append([]string{s.heading(result)}, s.lastLines(keptLines)...)...)
	case d.mode == Live:
		d.print(s.heading(result))
	}
}

// Notice prints a line that stays, in any mode.
func (d *Display) Notice(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.print("kern: " + cli.Printable(fmt.Sprintf(format, args...)))
}

// print writes lines that stay, and on a terminal the running steps below them.
func (d *Display) print(lines ...string) {
	var frame strings.Builder
	if d.drawn > 0 {
		fmt.Fprintf(&frame, "\x1b[%dA\r\x1b[J", d.drawn)
	}
	for _, line := range lines {
		frame.WriteString(line + "\n")
	}
	if d.mode == Live {
		live := d.liveLines()
		// Without wrapping, so that each takes one row however wide its characters are.
		if d.drawn = len(live); d.drawn > 0 {
			frame.WriteString("\x1b[?7l" + strings.Join(live, "\n") + "\x1b[?7h\n")
			d.drawAgain()
		}
	}
	os.Stderr.WriteString(frame.String())
}

func (d *Display) drawAgain() {
	if d.redraw != nil {
		d.redraw.Stop()
	}
	d.redraw = time.AfterFunc(interval, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.print()
	})
}

// liveLines keeps within the screen, since the cursor cannot go back to a row that has scrolled away.
func (d *Display) liveLines() (lines []string) {
	_, rows := screenSize()
	for _, s := range d.running {
		lines = append(append(lines, s.heading(s.elapsed())), s.lastLines(min(liveLines, max(0, (rows-1)/len(d.running)-1)))...)
	}
	return lines[:min(len(lines), rows-1)]
}

func screenSize() (columns, rows int) {
	if columns, rows, err := term.GetSize(int(os.Stderr.Fd())); err == nil && columns >= 20 && rows >= 2 {
		return columns, rows
	}
	return 80, 24
}
