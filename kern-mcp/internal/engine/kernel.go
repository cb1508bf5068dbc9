package engine

import (
	"context"
	"errors"
	"sync"
	"time"
)

// interruptGrace is how long a cell has to give way to Ctrl-C before its interpreter is killed.
const interruptGrace = 2 * time.Second

// A Kernel runs Python cells, one at a time, in one interpreter for as long as that lives.
type Kernel struct {
	engine *Engine

	mu        sync.Mutex // held for a whole cell
	box       *box
	stopGuard func() // threads of earlier cells go on between calls
	lost      bool   // the variables are, and no reply has said so
	closed    bool
}

// NewKernel starts nothing.
func (e *Engine) NewKernel() *Kernel { return &Kernel{engine: e} }

// Run runs a cell. When its time is up, or ctx is done, it is interrupted.
func (k *Kernel) Run(ctx context.Context, r Request) (*Result, error) {
	e := k.engine
	r.Language, r.Argv, r.keep = "python", nil, true
	if _, err := kindOf(&r); err != nil {
		return nil, err
	}
	if err := e.Ready(ctx); err != nil {
		return nil, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.closed {
		return nil, errors.New("the kernel is closed")
	} else if err := ctx.Err(); err != nil {
		return nil, err
	}
	defer e.pool.occupy()()

	log := e.Workspace.Watch()
	if err := k.revive(ctx); err != nil {
		log.Finish()
		return nil, err
	}
	b := k.box
	var killing *time.Timer
	result, err := e.runCell(ctx, b, &r, log, func() {
		b.interrupt()
		killing = time.AfterFunc(interruptGrace, func() { b.kill(FaultTimeout) })
	})
	if killing != nil && !killing.Stop() || b.killedFor() != "" {
		<-b.ended
	}
	k.stopGuard = e.guard(b, e.Workspace.Growth(), b.pause) // no more, since another box may be to blame
	if err != nil {                                         // nobody hears this result, so the next one tells of any loss
		return nil, err
	}
	if k.lost {
		const note = "the interpreter had ended since the last reply, and its variables were lost; this cell ran in a new one"
		result.Notes, k.lost = append([]string{note}, result.Notes...), false
	}
	if isClosed(b.ended) {
		result.Notes = append(result.Notes, "the interpreter has ended and its variables are lost; the next cell gets a new one")
		k.drop()
	} else if result.Fault == FaultTimeout {
		result.FaultDetail += " and was interrupted; its variables are kept"
	}
	return result, nil
}

// revive leaves the kernel with a live box, and no guard.
func (k *Kernel) revive(ctx context.Context) (err error) {
	if k.box != nil {
		k.stopGuard()
		k.box.resume()
		if k.stopGuard = func() {}; !isClosed(k.box.ended) && k.box.killedFor() == "" && !k.box.hasLostMount(k.engine.Settings.Mounts) {
			return nil
		}
		k.lost = true
		k.drop()
	}
	k.box, err = k.engine.pool.take(ctx, python, "")
	return err
}

func (k *Kernel) drop() {
	if k.box != nil {
		k.stopGuard()
		k.box.discard()
		k.box = nil
	}
}

// Close waits for the cell that is running, and ends the interpreter.
func (k *Kernel) Close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.closed = true
	k.drop()
}
