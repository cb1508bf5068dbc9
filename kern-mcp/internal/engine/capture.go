package engine

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

const bufferSize = 64 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// An Output is the start and, if there was too much of it, the end of a stream.
type Output struct {
	Head, Tail string
	Omitted    int64 // bytes between the two
}

// Join puts the two ends, as mark changes them, around a line that says what is missing.
func (o Output) Join(mark func(string) string) string {
	if o.Omitted == 0 {
		return mark(o.Head)
	}
	return fmt.Sprintf("%s\n[kern: %d bytes left out]\n%s", mark(o.Head), o.Omitted, mark(o.Tail))
}

func (o Output) String() string { return o.Join(func(text string) string { return text }) }

// Clip bounds an output more tightly, as a stream is bounded.
func (o Output) Clip(limit int) Output {
	if len(o.Head)+len(o.Tail) <= limit {
		return o
	}
	c := clip{limit: limit}
	c.Write([]byte(o.Head + o.Tail))
	c.total += o.Omitted
	return c.output()
}

// A clip keeps the first and the last half of limit bytes.
type clip struct {
	limit      int
	head, tail []byte
	total      int64
}

func (c *clip) Write(p []byte) (int, error) {
	c.total += int64(len(p))
	n := min(len(p), c.limit/2-len(c.head))
	c.head, c.tail = appendWithin(c.head, p[:n], c.limit/2), appendWithin(c.tail, p[n:], c.limit)
	if keep := c.limit - c.limit/2; len(c.tail) > 2*keep {
		c.tail = append(c.tail[:0], c.tail[len(c.tail)-keep:]...)
	}
	return len(p), nil
}

// appendWithin grows in long strides, where append would copy megabytes five times over. Memory that is not written to costs nothing.
func appendWithin(to, p []byte, most int) []byte {
	if needed := len(to) + len(p); needed > cap(to) && len(to) > 0 {
		to = append(make([]byte, 0, max(needed, min(8*needed, most+bufferSize))), to...)
	}
	return append(to, p...)
}

func (c *clip) output() Output {
	if c.total <= int64(c.limit) {
		return Output{Head: string(c.head) + string(c.tail)}
	}
	head, tail := c.head[:wholeRunes(c.head)], c.tail[len(c.tail)-(c.limit-c.limit/2):]
	for i := 1; i < utf8.UTFMax && len(tail) > 0 && !utf8.RuneStart(tail[0]); i++ {
		tail = tail[1:]
	}
	return Output{string(head), string(tail), c.total - int64(len(head)+len(tail))}
}

// wholeRunes is the length of p without a character that its end cuts in two.
func wholeRunes(p []byte) int {
	for i := len(p) - 1; i >= 0 && i > len(p)-utf8.UTFMax; i-- {
		if utf8.RuneStart(p[i]) && !utf8.FullRune(p[i:]) {
			return i
		}
	}
	return len(p)
}

// A Display is one value that a cell has shown, by media type.
type Display map[string][]byte

// Events are lines. "form TYPE LENGTH" is followed by that many bytes, "show" ends
// the forms of one display, and "ready" and "done CODE" end a turn. The runner writes
// them, so a cell can too; all that it can claim that way is an exit code.
const (
	eventReady = "ready"
	eventDone  = "done"

	maxEventLine = 256
	maxDisplays  = 100
	// maxDisplayBytes bounds all the displays of a cell together.
	maxDisplayBytes = 32 << 20
)

// A capture is what one cell has written and shown.
type capture struct {
	stdout, stderr clip
	displays       []Display
	dropped        int // displays
	exitCode       int

	onOutput func(stream string, text []byte)
	split    [2][]byte // the start of a character, held back from onOutput
	forms    Display
	kept     int // bytes of forms
	skipping int // bytes of a form that is too large
	lacking  bool
}

func (c *capture) init(limit int, onOutput func(string, []byte)) {
	c.stdout.limit, c.stderr.limit, c.onOutput = limit, limit, onOutput
}

var streamNames = [...]string{pipeOut: "stdout", pipeErr: "stderr"}

func (c *capture) write(pipe int, p []byte) {
	[...]*clip{pipeOut: &c.stdout, pipeErr: &c.stderr}[pipe].Write(p)
	if c.onOutput == nil {
		return
	}
	p = append(c.split[pipe], p...)
	whole := wholeRunes(p)
	if c.split[pipe] = bytes.Clone(p[whole:]); whole > 0 {
		c.onOutput(streamNames[pipe], p[:whole])
	}
}

func (c *capture) flush() {
	for pipe, rest := range c.split {
		if len(rest) > 0 {
			c.onOutput(streamNames[pipe], rest)
		}
	}
}

// takeEvents returns the event that ends the turn, if there is one, and the bytes that it cannot use yet.
func (c *capture) takeEvents(p []byte) (last string, rest []byte) {
	for {
		skipped := min(c.skipping, len(p))
		p, c.skipping = p[skipped:], c.skipping-skipped
		line, _, whole := bytes.Cut(p[:min(len(p), maxEventLine)], []byte{'\n'})
		if !whole && len(p) < maxEventLine {
			return "", p
		} else if !whole {
			p = p[maxEventLine:]
			continue
		}
		after := p[len(line)+1:]
		words := append(strings.Fields(string(line)), "", "", "")
		switch words[0] {
		case eventReady:
			return eventReady, after
		case eventDone:
			code, _ := strconv.Atoi(words[1])
			c.exitCode = code & 0xff
			return eventDone, after
		case "show":
			c.show()
		case "form":
			size, _ := strconv.Atoi(words[2])
			if size = max(size, 0); size > maxDisplayBytes-c.kept-maxEventLine || len(c.displays) == maxDisplays {
				c.skipping, c.lacking = size, true
			} else if len(after) < size {
				return "", p
			} else {
				c.addForm(words[1], after[:size])
				after = after[size:]
			}
		}
		p = after
	}
}

func (c *capture) addForm(mediaType string, content []byte) {
	if c.forms == nil {
		c.forms = Display{}
	}
	c.forms[mediaType] = bytes.Clone(content)
	c.kept += len(content) + maxEventLine
}

func (c *capture) show() {
	if c.lacking {
		c.dropped++
	} else if c.forms != nil {
		c.displays = append(c.displays, c.forms)
	}
	c.forms, c.lacking = nil, false
}
