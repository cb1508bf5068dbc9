package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// replyGrace keeps the pool's own work, which takes milliseconds, out of the way of a brief cell.
	replyGrace = 3 * time.Millisecond
	// idleBeforeImports is how long no cell may have run before a box starts to import.
	idleBeforeImports = 40 * time.Millisecond
)

// A pool keeps boxes waiting: for Python from the start, and for another kind once that has been used.
type pool struct {
	engine *Engine

	mu       sync.Mutex
	waiting  map[*kind][]*box
	running  int // cells
	lastBusy time.Time
	importer importer
}

func (p *pool) open() {
	p.mu.Lock()
	p.waiting, p.lastBusy = map[*kind][]*box{python: nil}, time.Now()
	p.mu.Unlock()
	p.tend()
}

// occupy counts a cell as running until the function that it returns is called.
func (p *pool) occupy() (vacate func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running++
	if p.importer.busy() {
		go p.pauseImports()
	}
	tending := time.AfterFunc(replyGrace, p.tend)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.running, p.lastBusy = p.running-1, time.Now()
		tending.Reset(replyGrace)
	}
}

// tend refills the pool, and lets the imports go on if all is quiet.
func (p *pool) tend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	wanted := int(p.engine.Settings.Prewarm)
	if wanted == 0 || p.engine.life.Err() != nil {
		return
	}
	for k := range p.waiting {
		for len(p.waiting[k]) < wanted {
			p.waiting[k] = append(p.waiting[k], p.engine.startBox(k))
		}
	}
	if p.running > 0 || !p.importer.hasWork() || p.engine.Settings.Kernel {
		return
	}
	if wait := idleBeforeImports - time.Since(p.lastBusy); wait > 0 {
		time.AfterFunc(wait, p.tend)
		return
	}
	p.advanceImports()
}

// take returns a box that is ready for a cell. With no code to go by, it has imported nothing.
func (p *pool) take(ctx context.Context, k *kind, code string) (*box, error) {
	var waiting *box
	if k == python {
		waiting = p.takeImporter(code)
	}
	if waiting == nil {
		waiting = p.next(k)
	}
	// A waiting box may have been stopped, or have started at a bad moment, so only a new one's failure counts.
	if waiting != nil {
		if b, err := await(ctx, waiting); err == nil && b.isOutdated(p.engine.Settings.Mounts) {
			go b.discard()
		} else if err == nil || ctx.Err() != nil {
			return b, err
		}
	}
	return await(ctx, p.engine.startBox(k))
}

func (p *pool) next(k *kind) *box {
	p.mu.Lock()
	defer p.mu.Unlock()
	boxes := p.waiting[k]
	if len(boxes) == 0 {
		p.waiting[k] = nil
		return nil
	}
	p.waiting[k] = boxes[1:]
	return boxes[0]
}

// await discards the box unless it turns out ready.
func await(ctx context.Context, b *box) (_ *box, err error) {
	select {
	case <-b.booted:
		if err = b.bootErr; err == nil && !isClosed(b.ended) {
			return b, nil
		}
	case <-ctx.Done():
		err = ctx.Err()
	}
	go b.discard()
	return nil, cmp.Or(err, errors.New("the box was stopped before it had a cell"))
}
