// Package engine runs cells of code in boxes that share a workspace. The MCP server and the SDKs are faces of it.
package engine

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"kern/kern-mcp/internal/settings"
	"kern/kern-mcp/internal/workspace"
	"kern/lib/boxstore"
	"kern/lib/sibling"
)

// An Engine is safe for concurrent use.
type Engine struct {
	Settings  settings.Settings
	Workspace *workspace.Workspace

	kern   string
	store  boxstore.Store
	spawns chan func()

	life     context.Context // ends every child
	end      context.CancelFunc
	mu       sync.Mutex // orders the start of a child against Close
	children sync.WaitGroup

	preparation preparation
	pool        pool
}

// New checks the settings, and begins to get the image and to fill the pool.
func New(s settings.Settings) (e *Engine, err error) {
	e = &Engine{Settings: s, spawns: make(chan func())}
	if e.kern, err = findKern(); err != nil {
		return nil, err
	}
	if e.store, err = boxstore.Open(); err != nil {
		return nil, err
	}
	if e.Workspace, err = workspace.Open(s.Workspace, s.WorkspaceMaxMB<<20); err != nil {
		return nil, err
	}
	if err := e.admitPaths(); err != nil {
		e.Workspace.Close()
		return nil, err
	}
	e.life, e.end = context.WithCancel(context.Background())
	go func() {
		runtime.LockOSThread() // the parent-death signal follows the thread, and this one never ends
		for spawn := range e.spawns {
			spawn()
		}
	}()
	e.pool.engine = e
	e.attempt()
	go e.Workspace.Growth() // the first look, which is the slow one, while the image is fetched
	return e, nil
}

// findKern returns nothing if the verbs are to be run directly: the SDKs' packages carry those, and no dispatcher.
func findKern() (string, error) {
	name := os.Getenv("KERN_BIN")
	if name == "" {
		if _, err := sibling.Find("kern-box"); err == nil {
			return "", nil
		}
		return sibling.Find("kern")
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("KERN_BIN=%s is not an executable; give the path of kern, or unset it", name)
	}
	return filepath.Abs(path)
}

// Close ends every box and removes the temporary files.
func (e *Engine) Close() error {
	e.mu.Lock()
	e.end()
	e.mu.Unlock()
	e.children.Wait()
	return e.Workspace.Close()
}

// command prepares a verb of kern. It ends when the engine is closed, or this process is killed.
func (e *Engine) command(args ...string) *exec.Cmd {
	program := e.kern
	var missing error
	if program == "" {
		program, missing = sibling.Find("kern-" + args[0])
		args = args[1:]
	}
	cmd := exec.CommandContext(e.life, program, args...)
	cmd.Err = missing
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	// These would weaken the filter, or print among kern's notes.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "KERN_SECCOMP=") || strings.HasPrefix(v, "KERN_TIMING=")
	})
	return cmd
}

// start starts a command, and closes its extra files. Unless that fails, the caller must call children.Done once it has waited for it.
func (e *Engine) start(cmd *exec.Cmd) error {
	for _, file := range cmd.ExtraFiles {
		defer file.Close()
	}
	e.mu.Lock()
	if err := e.life.Err(); err != nil {
		e.mu.Unlock()
		return err
	}
	e.children.Add(1)
	e.mu.Unlock()
	started := make(chan error, 1)
	e.spawns <- func() { started <- cmd.Start() }
	err := <-started
	if err != nil {
		e.children.Done()
	}
	return err
}
