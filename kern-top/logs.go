package main

import (
	"bytes"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
)

const (
	keptLines = 2000
	logPause  = 100 * time.Millisecond // between two frames, however fast the box writes
)

// A log is the end of what kern logs --follow has printed.
type log struct {
	name    string
	cmd     *exec.Cmd
	changed chan struct{} // closed when the verb has ended

	mu      sync.Mutex
	written []string // the last may be unfinished

	lines []string // those on show, which stand still while the user is scrolled back
	back  int      // rows of the screen
	ended bool
}

// logChanged is the message that a log has grown, or ended.
type logChanged struct {
	log   *log
	ended bool
}

func followLog(r *row) (*log, error) {
	l := &log{name: r.name(), changed: make(chan struct{}, 1), written: []string{""}}
	l.cmd = verbCommand("logs", "--follow", "--tail", strconv.Itoa(keptLines), r.key)
	l.cmd.Stdout, l.cmd.Stderr = l, l
	l.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := l.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = l.cmd.Wait() // what it has to say is among the lines
		close(l.changed)
	}()
	return l, nil
}

func (l *log) close() { _ = l.cmd.Process.Kill() } // it may have ended

func (l *log) Write(output []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for line := range bytes.Lines(output) {
		text, whole := bytes.CutSuffix(line, []byte{'\n'})
		last := &l.written[len(l.written)-1]
		if *last += string(text[:min(len(text), longestText-len(*last))]); whole {
			l.written = append(l.written[max(0, len(l.written)-keptLines):], "")
		}
	}
	select {
	case l.changed <- struct{}{}:
	default:
	}
	return len(output), nil
}

func (l *log) await() tea.Msg {
	time.Sleep(logPause)
	_, open := <-l.changed
	return logChanged{l, !open}
}

var colours = regexp.MustCompile("\x1b\\[[0-9;]*m")

// render returns the rows that fit, with long lines folded.
func (l *log) render(width, height int) (rows []string) {
	if l.back == 0 {
		l.mu.Lock()
		l.lines = append(l.lines[:0], l.written...)
		l.mu.Unlock()
	}
	for i, line := range slices.Backward(l.lines) {
		if len(rows) >= l.back+height {
			break
		} else if line == "" && i == len(l.lines)-1 {
			continue
		}
		// Colours are common and only clutter. Any other sequence is shown, escaped.
		line = strings.ReplaceAll(colours.ReplaceAllString(strings.TrimRight(line, "\r"), ""), "\t", "    ")
		folded := strings.Split(ansi.Hardwrap(printable(line), width, true), "\n")
		slices.Reverse(folded)
		rows = append(rows, folded...)
	}
	l.back = max(0, min(l.back, len(rows)-height))
	rows = rows[l.back:min(len(rows), l.back+height)]
	slices.Reverse(rows)
	for i := range rows {
		rows[i] = fit(rows[i], width)
	}
	return rows
}
