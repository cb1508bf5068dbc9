package progress

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"time"

	"kern/lib/cli"
)

const (
	keptLines     = 100  // of a step's output, for if it fails
	maxLineLength = 8192 // a longer one is cut in pieces
)

// A Step is an instruction that is being carried out. It takes that one's output.
type Step struct {
	display     *Display
	label, text string
	started     time.Time

	lines   [][]byte
	partial []byte
}

// Summary is the start of an instruction, on one line.
func Summary(instruction string) string {
	first, _, _ := strings.Cut(instruction, "\n")
	summary := []rune(strings.Join(strings.Fields(first), " "))
	if len(summary) > 200 {
		summary = append(summary[:197], []rune("...")...)
	}
	return cli.Printable(string(summary))
}

func (s *Step) Write(p []byte) (int, error) {
	s.display.mu.Lock()
	defer s.display.mu.Unlock()
	var ended [][]byte
	for piece := range bytes.Lines(p) {
		if s.partial = append(s.partial, piece...); piece[len(piece)-1] == '\n' || len(s.partial) >= maxLineLength {
			ended, s.partial = append(ended, s.partial), nil
		}
	}
	s.add(ended...)
	return len(p), nil
}

func (s *Step) endLine() {
	if len(s.partial) > 0 {
		s.add(s.partial)
		s.partial = nil
	}
}

func (s *Step) add(lines ...[]byte) {
	if s.display.mode == Plain {
		s.display.print(render(s.label+" | ", lines)...)
		return
	}
	s.lines = append(s.lines, lines...)
	s.lines = s.lines[max(0, len(s.lines)-keptLines):]
}

func (s *Step) lastLines(n int) []string {
	lines := s.lines
	if len(s.partial) > 0 {
		lines = append(lines[:len(lines):len(lines)], s.partial)
	}
	return render("  | ", lines[max(0, len(lines)-n):])
}

var colours = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)

// render gives each line as a terminal would have left it, and with nothing that one would act on.
func render(prefix string, lines [][]byte) (rendered []string) {
	for _, line := range lines {
		line = bytes.TrimRight(line, "\r\n")
		if line = line[bytes.LastIndexByte(line, '\r')+1:]; bytes.IndexByte(line, '\x1b') >= 0 {
			line = colours.ReplaceAll(line, nil)
		}
		rendered = append(rendered, prefix+cli.Printable(strings.ReplaceAll(string(line), "\t", "    ")))
	}
	return rendered
}

func (s *Step) elapsed() string { return fmt.Sprintf("%.1fs", time.Since(s.started).Seconds()) }

func (s *Step) heading(result string) string {
	columns, _ := screenSize()
	width := min(columns, 120) - len(result) - 2
	return fmt.Sprintf("%-*.*s %s", width, width, s.label+" "+s.text, result)
}
