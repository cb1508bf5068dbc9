package engine

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"time"

	"kern/lib/cli"
	"kern/lib/imagestore"
)

//go:embed Dockerfile
var dockerfile string

const setupTimeout = 30 * time.Minute

// A preparation is all that must be done before the first cell: the image, a trial box, and the setup command.
type preparation struct {
	mu       sync.Mutex
	current  *attempt
	stage    string
	lastLine string

	// Set by the attempt that succeeds.
	image *imagestore.Held // nil for the host image
	flags []string         // of a cell's box
	env   []string         // the flags for every box's variables
}

type attempt struct {
	done  chan struct{}
	err   error
	final bool // the setup command runs only once, however it ends
}

// attempt returns the attempt under way or the last one. After a failure it begins another, since the network may be back.
func (e *Engine) attempt() *attempt {
	p := &e.preparation
	p.mu.Lock()
	defer p.mu.Unlock()
	if a := p.current; a != nil && (!isClosed(a.done) || a.err == nil || a.final) {
		return a
	}
	a := &attempt{done: make(chan struct{})}
	p.current = a
	go func() {
		a.err = e.prepare(a)
		p.enter("")
		if a.err == nil {
			e.pool.open()
		}
		close(a.done)
	}()
	return a
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// Ready waits until cells can run.
func (e *Engine) Ready(ctx context.Context) error {
	a := e.attempt()
	select {
	case <-a.done:
		return cmp.Or(e.life.Err(), e.Workspace.Check(), a.err) // closing the engine is no failure of the image
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Preparing says what a call would have to wait for, or nothing.
func (e *Engine) Preparing() string {
	p := &e.preparation
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lastLine == "" {
		return p.stage
	}
	return fmt.Sprintf("%s: %.200s", p.stage, cli.Printable(p.lastLine))
}

func (p *preparation) enter(stage string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stage, p.lastLine = stage, ""
}

// Write takes the output of a stage.
func (p *preparation) Write(output []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if text := bytes.TrimSpace(output); len(text) > 0 {
		p.lastLine = string(text[bytes.LastIndexAny(text, "\r\n")+1:])
	}
	return len(output), nil
}

func (e *Engine) prepare(a *attempt) (err error) {
	p := &e.preparation
	if p.image == nil && e.Settings.Image != imagestore.HostImage {
		if p.image, err = e.holdImage(); err != nil {
			return fmt.Errorf("%w\nTo use this machine's own programs, which takes no download, set KERN_MCP_IMAGE=host", err)
		}
	}
	p.env = e.envFlags()
	if p.flags, err = e.cellFlags(); err != nil {
		return err
	}
	// It finds what is wrong with the settings, and for another user unpacks the image again, on no call's clock.
	trial := e.boxCommand(p.flags, []string{"true"})
	if output, err := e.runStage("starting a box", trial); err != nil && trial.ProcessState.ExitCode() != cli.ExitNotFound {
		return fmt.Errorf("a box cannot start: %s", strings.TrimPrefix(output, "kern: "))
	}
	if a.final = e.Settings.Setup != ""; !a.final {
		return nil
	}
	flags, err := e.setupFlags()
	if err != nil {
		return err
	}
	if output, err := e.runStage("running the setup command", e.boxCommand(flags, []string{"sh", "-c", e.Settings.Setup})); err != nil {
		return fmt.Errorf("the setup command failed (%w):\n%s", err, output)
	}
	return nil
}

func (e *Engine) holdImage() (*imagestore.Held, error) {
	name, doing, failure := e.Settings.Image, "pulling "+e.Settings.Image, "the image "+e.Settings.Image+" cannot be pulled"
	fetch := e.command("pull", "--", name)
	if name == "" {
		name = fmt.Sprintf("localhost/kern-sandbox:%.6x", sha256.Sum256([]byte(dockerfile)))
		doing, failure = "building the sandbox image, which happens once", "the sandbox image cannot be built"
		fetch = e.command("build", "--progress", "plain", "-t", name, "-")
		fetch.Stdin = strings.NewReader(dockerfile)
	}
	images := imagestore.Open(e.store.State)
	if held, err := images.Use(name); !errors.Is(err, imagestore.ErrNotFound) {
		return held, err
	}
	cli.Notice("%s", doing)
	if output, err := e.runStage(doing, fetch); err != nil {
		return nil, fmt.Errorf("%s:\n%s", failure, output)
	}
	return images.Use(name)
}

// runStage returns the command's output or, if it has none, its error.
func (e *Engine) runStage(stage string, cmd *exec.Cmd) (string, error) {
	e.preparation.enter(stage)
	output := &clip{limit: 4 << 10}
	cmd.Stdout = io.MultiWriter(output, &e.preparation)
	cmd.Stderr, cmd.WaitDelay = cmd.Stdout, time.Second
	err := e.start(cmd)
	if err == nil {
		err = cmd.Wait()
		e.children.Done()
	}
	return cmp.Or(strings.TrimSpace(output.output().String()), fmt.Sprint(err)), err
}
