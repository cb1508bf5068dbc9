// Package builder carries out a Dockerfile.
package builder

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"kern/kern-build/internal/dockerfile"
	"kern/kern-build/internal/image"
	"kern/kern-build/internal/launch"
	"kern/kern-build/internal/layer"
	"kern/kern-build/internal/memo"
	"kern/kern-build/internal/progress"
	"kern/kern-build/internal/source"
	"kern/lib/boxspec"
	"kern/lib/imagename"
	"kern/lib/imagestore"
)

// Options are what the user has asked for.
type Options struct {
	File     *dockerfile.File
	Context  *source.Root // nil if there is none
	Named    map[string]NamedContext
	Target   string
	Names    []string
	Platform *v1.Platform // nil for that of each base, or else this machine's
	Args     map[string]string
	Labels   map[string]string
	Secrets  map[string]string
	Network  launch.Network
	Hosts    []boxspec.Host
	NoCache  bool
	Pull     bool
}

// A NamedContext is what a name in FROM or --from is to stand for: one of the two.
type NamedContext struct {
	Image  string
	Folder *source.Root
}

// ContextName is the key of a named context, which every spelling of an image's name shares.
func ContextName(name string) string {
	name = strings.ToLower(name)
	if parsed, err := imagename.Parse(name); err == nil {
		return strings.TrimSuffix(parsed.Short(), ":latest")
	}
	return name
}

// A Builder does one build.
type Builder struct {
	Options
	Store    *layer.Store
	Launcher *launch.Client
	Display  *progress.Display

	Steps, Cached atomic.Int32

	ctx     context.Context
	cancel  context.CancelCauseFunc
	working sync.WaitGroup

	globals  []string // the ARGs before the first FROM, and the predefined ones
	stages   []*stage
	images   memo.Of[*image.Image]
	cache    cache
	declared sync.Map // the names of the ARGs that were met

	mu   sync.Mutex
	held []*imagestore.Held

	flattened sync.Once
}

// Build makes the image, and returns its line. Whatever happens, the steps that have finished are cached.
func (b *Builder) Build(ctx context.Context) (line imagestore.Line, err error) {
	b.ctx, b.cancel = context.WithCancelCause(ctx)
	defer b.cancel(nil)
	defer func() {
		for _, held := range b.held {
			held.File.Close()
		}
	}()
	if b.File.WantsChecks {
		b.Display.Notice("%s asks to fail on Docker's build checks, which kern does not run", b.File.Name)
	}
	target, err := b.plan()
	if err != nil {
		return line, err
	}
	built, err := target.result()
	b.working.Wait()
	saved := make(chan error, 1)
	go func() { saved <- b.saveCache() }()
	if cause := context.Cause(b.ctx); cause != nil { // the first failure, which has ended the other stages
		err = cause
	} else if err == nil {
		b.noteUnusedArgs()
		line, err = b.label(built).Publish(b.Store, b.Names)
	}
	if saveErr := <-saved; saveErr != nil && err == nil {
		b.Display.Notice("the steps could not be cached: %v", saveErr)
	}
	return line, err
}

func (b *Builder) label(built *image.Image) *image.Image {
	if built = built.Clone(); built.Config.Labels == nil && len(b.Labels) > 0 {
		built.Config.Labels = map[string]string{}
	}
	maps.Copy(built.Config.Labels, b.Labels)
	return built
}

func (b *Builder) noteUnusedArgs() {
	unused := slices.DeleteFunc(slices.Sorted(maps.Keys(b.Args)), func(name string) bool {
		_, declared := b.declared.Load(name)
		return declared || isProxy(name) || name == EpochVariable
	})
	if len(unused) > 0 {
		b.Display.Notice("no ARG of %s takes --build-arg %s", b.File.Name, strings.Join(unused, ", "))
	}
}

// noteFlattened is for a caller without subordinate ids, whose files can have only one owner.
func (b *Builder) noteFlattened() {
	b.flattened.Do(func() {
		b.Display.Notice("owners other than root are recorded in the layers, but steps and boxes do not see them: %s", b.Store.Space.Lack)
	})
}

func wrap(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf(format+": %w", append(args, err)...)
}
