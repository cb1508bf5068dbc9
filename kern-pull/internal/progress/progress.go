// Package progress draws one bar per layer on a terminal, and nothing elsewhere.
package progress

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"
)

const (
	barWidth = 24
	interval = 100 * time.Millisecond
)

// A Bar is the state of one blob that is arriving. Its counters count the blob's own bytes.
type Bar struct {
	Label             string
	Size              int64
	Fetched, Unpacked atomic.Int64
	Done              atomic.Bool
}

// IsTerminal reports whether file is a terminal.
func IsTerminal(file *os.File) bool {
	_, err := unix.IoctlGetTermios(int(file.Fd()), unix.TCGETS)
	return err == nil
}

// Draws reports whether Show shows anything.
func Draws() bool { return IsTerminal(os.Stderr) && os.Getenv("TERM") != "dumb" }

// A Row is a *Bar or an *Upload.
type Row interface {
	line() string
	finished() bool
}

// Show draws the bars on stderr until stop is called.
func Show[R Row](bars []R) (stop func()) {
	if !Draws() || len(bars) == 0 {
		return func() {}
	}
	stopped := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for drawn, ticks := draw(bars, 0), time.Tick(interval); ; {
			select {
			case <-ticks:
				drawn = draw(bars, drawn)
			case <-stopped:
				draw(bars, drawn)
				return
			}
		}
	})
	return func() {
		close(stopped)
		drawing.Wait()
	}
}

// draw replaces the previous lines. It keeps within the screen, since the
// cursor cannot go back to a line that wrapped or scrolled away.
func draw[R Row](bars []R, previous int) (drawn int) {
	rows, columns := 24, 80
	if size, err := unix.IoctlGetWinsize(unix.Stderr, unix.TIOCGWINSZ); err == nil && size.Row > 2 && size.Col > 1 {
		rows, columns = int(size.Row), int(size.Col)
	}
	var lines []string
	if len(bars) >= rows {
		pending := slices.DeleteFunc(slices.Clone(bars), R.finished)
		lines = append(lines, fmt.Sprintf("%d of %d layers done", len(bars)-len(pending), len(bars)))
		bars = pending[:min(len(pending), rows-2)]
	}
	for _, bar := range bars {
		lines = append(lines, bar.line())
	}
	var frame strings.Builder
	if previous > 0 {
		fmt.Fprintf(&frame, "\x1b[%dA", previous)
	}
	for _, line := range lines {
		fmt.Fprintf(&frame, "\r%.*s\x1b[K\n", columns-1, line)
	}
	os.Stderr.WriteString(frame.String() + "\x1b[J")
	return len(lines)
}

func (b *Bar) finished() bool { return b.Done.Load() }

func (b *Bar) line() string {
	fetched, unpacked, state := b.Fetched.Load(), b.Unpacked.Load(), "unpacking"
	switch {
	case b.Done.Load():
		fetched, unpacked, state = b.Size, b.Size, "done"
	case fetched == 0:
		state = "waiting"
	case fetched < b.Size:
		state = "fetching"
	}
	bar := strings.Repeat("#", cells(unpacked, b.Size)) + strings.Repeat("-", max(0, cells(fetched, b.Size)-cells(unpacked, b.Size)))
	return fmt.Sprintf("%s [%-*s] %-9s %s / %s", b.Label, barWidth, bar, state, Size(fetched), Size(b.Size))
}

func cells(bytes, size int64) int { return int(max(0, min(barWidth, bytes*barWidth/max(size, 1)))) }

// Size writes a number of bytes as Docker does.
func Size(bytes int64) string { return units.HumanSizeWithPrecision(float64(bytes), 3) }
