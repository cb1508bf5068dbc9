// Package logview prints a detached box's log.
package logview

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"time"

	"kern/lib/boxlog"
	"kern/lib/boxstore"
	"kern/lib/cli"
	"kern/lib/procfs"
	"kern/lib/watch"
)

// A View is a position in a log, and how to print what follows.
type View struct {
	Timestamps, JSON bool
	Until            time.Time

	box     *boxstore.Box
	reader  *boxlog.Reader
	out     *bufio.Writer
	stream  boxlog.Stream
	midLine map[boxlog.Stream]bool
	pending map[boxlog.Stream]*line

	workload      procfs.Identity // for PrintRun
	statusChanges <-chan struct{}
}

// A line is what --json prints.
type line struct {
	Time   time.Time `json:"time"`
	Stream string    `json:"stream"`
	Text   string    `json:"text"`

	text []byte
}

// maxLine is where --json splits a line, so that output with no newline takes bounded memory.
const maxLine = 1 << 20

// Open starts at the later of the last lines lines and the time since. A negative count means all.
func (v *View) Open(box *boxstore.Box, lines int, since time.Time) error {
	if err := box.AwaitStart(); err != nil {
		return err
	}
	v.box, v.reader, v.stream = box, boxlog.NewReader(box.Dir), boxlog.Stdout
	v.midLine, v.pending = map[boxlog.Stream]bool{}, map[boxlog.Stream]*line{}
	v.out = bufio.NewWriterSize(os.Stdout, 16<<10)
	return v.reader.Seek(lines, since)
}

// Print prints the rest of the log. With follow it goes on until the box has ended.
func (v *View) Print(follow bool) error {
	if follow && v.box.Status.Alive() {
		if err := v.follow(); err != nil {
			return err
		}
	}
	err := v.catchUp()
	for _, stream := range []boxlog.Stream{boxlog.Stdout, boxlog.Stderr} {
		if v.pending[stream] != nil {
			err = cmp.Or(err, v.printPending(stream), v.out.Flush())
		}
	}
	if v.reader.Missed {
		cli.Notice("the log was rotated faster than it was read, so a part is missing here")
	}
	if failure := v.box.Status.LogError; failure != "" {
		cli.Notice("some output could not be logged, first at %s", failure)
	}
	return err
}

// PrintRun follows the log only until this workload has ended, even if the box then restarts.
func (v *View) PrintRun(workload procfs.Identity) (err error) {
	v.workload = workload
	if v.statusChanges, err = watch.Changes(v.box.Dir); err != nil && !os.IsNotExist(err) {
		return err
	}
	return v.Print(true)
}

func (v *View) follow() error {
	changes, err := watch.Changes(v.box.Path(boxlog.Dir))
	if os.IsNotExist(err) { // it has just ended and been removed
		return v.box.AwaitExit()
	} else if err != nil {
		return err
	}
	ended, deadline := make(chan error, 1), watch.Deadline(v.Until)
	waited := *v.box
	go func() { ended <- waited.AwaitExit() }()
	for {
		if err := v.catchUp(); err != nil {
			return err
		}
		if v.statusChanges != nil {
			if err := v.box.Refresh(); err != nil || v.box.Status.Workload != v.workload {
				return err
			}
		}
		select {
		case <-changes:
		case <-v.statusChanges:
		case <-deadline:
			return nil
		case err := <-ended:
			v.box.Status = waited.Status
			return err
		}
	}
}

func (v *View) catchUp() error { return cmp.Or(v.reader.Read(v.emit), v.out.Flush()) }

func (v *View) emit(stream boxlog.Stream, at time.Time, output []byte) error {
	switch {
	case !v.Until.IsZero() && at.After(v.Until):
		return nil
	case v.JSON:
		return v.emitJSON(stream, at, output)
	case stream != v.stream: // flushed at each change, so that the two keep their order on a terminal
		if err := v.out.Flush(); err != nil {
			return err
		}
		if v.stream = stream; stream == boxlog.Stderr {
			v.out.Reset(os.Stderr)
		} else {
			v.out.Reset(os.Stdout)
		}
	}
	if !v.Timestamps {
		_, err := v.out.Write(output)
		return err
	}
	stamp := at.UTC().Format("2006-01-02T15:04:05.000000000Z ")
	for text := range bytes.Lines(output) {
		if !v.midLine[stream] {
			v.out.WriteString(stamp)
		}
		if _, err := v.out.Write(text); err != nil {
			return err
		}
		v.midLine[stream] = text[len(text)-1] != '\n'
	}
	return nil
}

func (v *View) emitJSON(stream boxlog.Stream, at time.Time, output []byte) error {
	for text := range bytes.Lines(output) {
		if v.pending[stream] == nil {
			v.pending[stream] = &line{Time: at.UTC(), Stream: stream.String()}
		}
		pending := v.pending[stream]
		if pending.text = append(pending.text, text...); text[len(text)-1] == '\n' || len(pending.text) >= maxLine {
			if err := v.printPending(stream); err != nil {
				return err
			}
		}
	}
	return nil
}

func (v *View) printPending(stream boxlog.Stream) error {
	pending := v.pending[stream]
	delete(v.pending, stream)
	pending.Text = string(pending.text)
	return json.NewEncoder(v.out).Encode(pending)
}
