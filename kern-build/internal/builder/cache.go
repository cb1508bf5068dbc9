package builder

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"sync"
	"time"

	"kern/kern-build/internal/layer"
	"kern/kern-build/internal/memo"
	"kern/kern-build/internal/source"
	"kern/lib/imagestore"
)

// cacheVersion changes whenever the same instruction comes to give other files.
const cacheVersion = 2

// saveAfter is how long a step must have taken to be saved at once, and not at the end of the build.
const saveAfter = time.Second

// A job is an instruction that changes files. Its methods are called in this order, as far as need be.
type job interface {
	// describe writes all that the result depends on, but for the layers below and the files that it reads.
	describe(hash io.Writer)
	// identify writes something cheap that differs whenever those files do, if
	// it is settled. Calling it again looks at the files again.
	identify(hash io.Writer, output io.Writer) (settled bool, err error)
	// read writes those files.
	read(hash io.Writer, output io.Writer) error
	// make returns the layer for the top of a stack, if there is any change.
	make(below layer.Stack, output io.Writer) (*imagestore.Layer, error)

	history() string
	close()
}

// A cache is what one build knows of its steps.
type cache struct {
	// Stages often begin alike, and must then share a layer, or a later build would not find theirs.
	results memo.Of[imagestore.Step]

	mu      sync.Mutex
	unsaved map[string]imagestore.Step
	saving  sync.Mutex
}

// perform returns a job's result, from the cache if it can. A step has two keys:
// by the identity of its files, which is quick, and by their content, which outlasts a checkout.
func (s *stage) perform(j job, output io.Writer) (step imagestore.Step, cached bool, err error) {
	s.Steps.Add(1)
	below := s.image.Layers
	if c, ok := j.(*copying); ok && c.link {
		// It depends on nothing below, so any image may share its folder; but an overlay cannot have one twice.
		step, cached, err = s.performOn(nil, j, output)
		if err == nil && step.Layer != nil && below.Has(*step.Layer) {
			step, cached, err = s.performOn(below, j, output)
		}
	} else {
		step, cached, err = s.performOn(below, j, output)
	}
	if cached {
		s.Cached.Add(1)
	}
	return step, cached, err
}

func (s *stage) performOn(below layer.Stack, j job, output io.Writer) (step imagestore.Step, cached bool, err error) {
	key := func(kind string, files func(hash io.Writer) error) (string, error) {
		hash := sha256.New()
		fmt.Fprintf(hash, "%d %s %s %s %v %T\n", cacheVersion, kind, s.Store.Space.Key(), below.ChainID(), s.Store.Epoch, j)
		j.describe(hash)
		err := files(hash)
		return fmt.Sprintf("%x", hash.Sum(nil)), err
	}
	var settled bool
	identify := func(hash io.Writer) (err error) {
		settled, err = j.identify(hash, output)
		return err
	}
	identity, err := key("identity", identify)
	if err != nil {
		return step, false, err
	}
	if step, cached, err = s.lookUp(identity); cached || err != nil {
		return step, cached, err
	}
	keys := []string{identity}
	if !settled {
		keys = nil
	}
	content, err := key("content", func(hash io.Writer) error { return j.read(hash, output) })
	if err != nil {
		return step, false, err
	}
	cached = true
	started := time.Now()
	step, err = s.cache.results.Do(content, func() (imagestore.Step, error) {
		if step, found, err := s.lookUp(content); found || err != nil {
			return step, err
		}
		cached = false
		made, err := j.make(below, output)
		return imagestore.Step{Layer: made, Created: time.Now().UTC()}, err
	})
	if err != nil {
		return step, false, err
	}
	if !cached {
		// Files that were edited meanwhile may not be those that the keys stand for.
		if again, err := key("identity", identify); err != nil || again != identity {
			return step, false, nil
		}
		keys = append(keys, content)
	}
	s.remember(step, keys, time.Since(started) > saveAfter)
	return step, cached, nil
}

func (b *Builder) lookUp(key string) (step imagestore.Step, found bool, err error) {
	if b.NoCache {
		return step, false, nil
	}
	return b.Store.CachedStep(key, b.Store.Space.Key())
}

func (b *Builder) remember(step imagestore.Step, keys []string, urgent bool) {
	b.cache.mu.Lock()
	defer b.cache.mu.Unlock()
	if b.cache.unsaved == nil {
		b.cache.unsaved = map[string]imagestore.Step{}
	}
	for _, key := range keys {
		b.cache.unsaved[key] = step
	}
	if urgent {
		b.working.Go(func() { _ = b.saveCache() }) // the last save tries again
	}
}

func (b *Builder) saveCache() error {
	c := &b.cache
	c.saving.Lock()
	defer c.saving.Unlock()
	c.mu.Lock()
	steps := maps.Clone(c.unsaved)
	if c.mu.Unlock(); len(steps) == 0 {
		return nil
	} else if err := b.Store.CacheSteps(steps); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.unsaved, func(key string, step imagestore.Step) bool { return steps[key] == step })
	return nil
}

func identifyAll(hash io.Writer, matches []source.Match, listed time.Time) bool {
	settled := true
	for _, match := range matches {
		settled = match.WriteIdentity(hash, listed) && settled
	}
	return settled
}

func (b *Builder) readAll(hash io.Writer, matches []source.Match) (err error) {
	for _, match := range matches {
		if err = cmp.Or(b.ctx.Err(), match.WriteContent(b.ctx, hash)); err != nil {
			break
		}
	}
	return err
}
