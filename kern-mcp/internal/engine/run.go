package engine

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"kern/kern-mcp/internal/settings"
	"kern/kern-mcp/internal/workspace"
	"kern/lib/sandbox"
)

// A Fault is why the sandbox stopped a cell. It comes from kern's status record or from the engine.
type Fault = sandbox.Fault

// The faults that the engine itself gives.
const (
	FaultTimeout             = sandbox.FaultTimeout
	FaultKilled              = sandbox.FaultKilled
	FaultWorkspaceFull Fault = "workspace_full"
)

const exitKilled = 137

// A Request is code in one of Languages, or else a command.
type Request struct {
	Code, Language string
	Argv           []string
	Stdin          io.Reader                        // for a command or a shell
	Timeout        time.Duration                    // if not that of the settings
	OnOutput       func(stream string, text []byte) // the cell waits while this runs

	keep bool // the interpreter
}

// A Result is how a cell ended.
type Result struct {
	Stdout, Stderr Output
	ExitCode       int
	Fault          Fault
	FaultDetail    string
	Displays       []Display
	Files          []workspace.Change
	Notes          []string
	Duration       time.Duration
}

// Run runs a request in a box that has run nothing, and never will again. The error is for one that cannot start.
func (e *Engine) Run(ctx context.Context, r Request) (*Result, error) {
	k, err := kindOf(&r)
	if err != nil {
		return nil, err
	}
	if err := e.Ready(ctx); err != nil {
		return nil, err
	}
	defer e.pool.occupy()()
	log := e.Workspace.Watch()
	b, err := e.pool.take(ctx, k, r.Code)
	if err != nil {
		log.Finish()
		return nil, err
	}
	// The runner has ended all else in the box. Clearing up takes longer than a brief cell, so it waits for the reply.
	defer time.AfterFunc(replyGrace, b.discard)
	return e.runCell(ctx, b, &r, log, func() { b.kill(FaultTimeout) })
}

// runCell calls expire when the time is up or the caller has lost interest.
func (e *Engine) runCell(ctx context.Context, b *box, r *Request, log *workspace.Log, expire func()) (*Result, error) {
	var c capture
	c.init(e.Settings.MaxOutputBytes, r.OnOutput)
	timeout := cmp.Or(r.Timeout, settings.Seconds(e.Settings.TimeoutS))
	began := time.Now()
	if err := b.send(r); err != nil {
		log.Finish()
		b.kill(FaultKilled)
		return nil, fmt.Errorf("the box did not take the cell: %w", err)
	}
	if !b.kind.awaitsCell {
		go b.feed(r.Stdin)
	}
	deadline, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	expired := make(chan struct{})
	inTime := context.AfterFunc(deadline, func() {
		defer close(expired)
		expire()
	})
	stopGuard := e.guard(b, log.Growth, func() { b.kill(FaultWorkspaceFull) })

	event := b.pump(&c)
	for event == eventReady { // only a cell can have said that now
		event = b.pump(&c)
	}
	late := !inTime()
	if late {
		<-expired
	}
	stopGuard()
	c.flush()

	result := &Result{Stdout: c.stdout.output(), Stderr: c.stderr.output(), Displays: c.displays, Duration: time.Since(began)}
	e.conclude(result, b, r, event == eventDone, c.exitCode)
	var growth int64
	if result.Files, growth = log.Finish(); result.Fault == "" && e.overCap(growth, log.Growth) {
		result.ExitCode, result.Fault = exitKilled, FaultWorkspaceFull
	} else if result.Fault == "" && late && r.keep {
		result.Fault = FaultTimeout
	}
	result.FaultDetail = e.describe(result.Fault, b, timeout)
	if c.dropped > 0 {
		result.Notes = append(result.Notes, fmt.Sprintf("%d displayed values were left out, past %d of them or %d MiB", c.dropped, maxDisplays, maxDisplayBytes>>20))
	}
	return result, ctx.Err()
}

func (b *box) feed(stdin io.Reader) {
	if stdin != nil {
		_, _ = io.Copy(b.stdin, stdin) // a command need not read it all
	}
	b.stdin.Close()
}

// conclude gives the result its exit code and fault, and kern's notes, which are whole only once the box has ended.
func (e *Engine) conclude(result *Result, b *box, r *Request, done bool, exitCode int) {
	reason := b.killedFor()
	if !e.Settings.Quiet {
		defer func() {
			for line := range strings.Lines(b.notes.take()) {
				result.Notes = append(result.Notes, strings.TrimPrefix(strings.TrimSpace(line), "kern: "))
			}
		}()
	}
	if done && reason == "" && (e.Settings.Quiet || r.keep) {
		result.ExitCode = exitCode
		return
	}
	if done {
		b.kill(FaultKilled)
	}
	<-b.ended
	switch result.ExitCode, result.Fault = b.status.ExitCode, b.status.Fault; {
	case done && reason == "":
		result.ExitCode, result.Fault = exitCode, ""
	case reason != "" && (result.Fault == FaultKilled || reason == FaultWorkspaceFull):
		result.ExitCode, result.Fault = exitKilled, reason
	}
}

func (e *Engine) describe(fault Fault, b *box, timeout time.Duration) string {
	switch fault {
	case "":
		return ""
	case FaultTimeout:
		return fmt.Sprintf("the cell ran past its limit of %g s", timeout.Seconds())
	case sandbox.FaultOOM:
		if b.memory == 0 {
			return "the host ran out of memory"
		}
		return fmt.Sprintf("the cell needed more than its %d MiB of memory", b.memory>>20)
	case sandbox.FaultTasks:
		return "the cell started too many processes and threads"
	case sandbox.FaultEscapeBlocked:
		return "the cell made a forbidden system call, such as mount, unshare or ptrace"
	case FaultWorkspaceFull:
		return fmt.Sprintf("the workspace grew past its cap of %d MiB, or has a path over 4096 bytes; delete files to go on", e.Settings.WorkspaceMaxMB)
	}
	return cmp.Or(b.status.Error, "the cell was killed by a signal")
}
