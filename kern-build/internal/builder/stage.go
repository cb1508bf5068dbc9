package builder

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"kern/kern-build/internal/dockerfile"
	"kern/kern-build/internal/image"
	"kern/kern-build/internal/progress"
	"kern/lib/boxspec"
	"kern/lib/imagestore"
)

// A stage is one FROM and the instructions after it.
type stage struct {
	*Builder
	*instructions.Stage
	index int

	planned  bool
	platform *v1.Platform
	base     origin
	needs    []*stage // besides its base

	result  func() (*image.Image, error)
	started bool // under the builder's lock

	image       image.Settings
	args        []string
	step, steps int
}

// start has the stage, and all that it needs, built side by side.
func (s *stage) start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.started {
		s.started = true
		s.working.Go(func() { _, _ = s.result() }) // whoever needs it asks again
	}
}

func (s *stage) build() (*image.Image, error) {
	for _, needed := range s.needs {
		needed.start()
	}
	if err := s.carryOut(); err != nil {
		s.cancel(err)
		return nil, err
	}
	return s.image.Image, nil
}

func (s *stage) carryOut() error {
	s.steps = 1 + countShown(s.Commands)
	if err := s.begin(); err != nil {
		return s.File.At(s.Location, wrap(err, "%s", progress.Summary(s.SourceCode)))
	}
	inherited, triggers := len(s.image.History), s.image.Config.OnBuild
	s.image.Config.OnBuild = nil
	if err := s.trigger(triggers); err != nil {
		return s.File.At(s.Location, err)
	}
	for _, command := range s.Commands {
		if err := s.dispatch(command); err != nil {
			return s.File.At(command.Location(), err)
		}
	}
	if s.Store.Epoch != nil {
		s.image.Backdate(*s.Store.Epoch, inherited)
	}
	return nil
}

func (s *stage) begin() (err error) {
	var base *image.Image
	if s.base.stage != nil {
		base, err = s.base.stage.result()
		s.args = s.base.stage.args
	}
	if err == nil {
		err = s.show(s.SourceCode, func(output io.Writer) (cached bool, err error) {
			if base == nil {
				base, err = s.loadImage(s.base.image, s.platform, output)
			}
			return false, err
		})
	}
	if err != nil {
		return err
	}
	s.image.Image = base.Clone()
	if env := &s.image.Config.Env; !slices.ContainsFunc(*env, func(v string) bool { return strings.HasPrefix(v, "PATH=") }) {
		*env = append(*env, "PATH="+boxspec.DefaultPath)
	}
	return nil
}

// trigger carries out the base's ONBUILD instructions.
func (s *stage) trigger(triggers []string) error {
	var commands []instructions.Command
	for _, text := range triggers {
		command, err := dockerfile.Instruction(text)
		if err != nil {
			return wrap(err, "the base's ONBUILD %s", progress.Summary(text))
		}
		commands = append(commands, command)
	}
	s.steps += countShown(commands)
	for _, command := range commands {
		if err := s.dispatch(command); err != nil {
			return wrap(err, "the base's ONBUILD")
		}
	}
	return nil
}

func countShown(commands []instructions.Command) (n int) {
	for _, command := range commands {
		if slices.Contains([]string{"run", "copy", "add", "workdir"}, strings.ToLower(command.Name())) {
			n++
		}
	}
	return n
}

// show does work as the stage's next step on the display.
func (s *stage) show(text string, work func(output io.Writer) (cached bool, err error)) error {
	s.step++
	label := fmt.Sprintf("[%d/%d]", s.step, s.steps)
	if len(s.File.Stages) > 1 {
		label = "[" + cmp.Or(s.Name, "stage-"+strconv.Itoa(s.index)) + " " + label[1:]
	}
	shown := s.Display.Start(label, text)
	cached, err := work(shown)
	if err != nil && s.ctx.Err() != nil {
		shown.Finish(false, s.ctx.Err())
	} else {
		shown.Finish(cached, err)
	}
	return err
}

func (s *stage) dispatch(command instructions.Command) error {
	text := fmt.Sprint(command)
	history, step, err := s.execute(command, text)
	if err == nil {
		err = s.image.Record(v1.History{CreatedBy: history}, step)
	}
	return wrap(err, "%s", progress.Summary(text))
}

func (s *stage) execute(command instructions.Command, text string) (history string, step imagestore.Step, err error) {
	if c, ok := command.(*instructions.ArgCommand); ok {
		return text, step, s.declareAll(&s.args, c, s.image.Config.Env)
	}
	if err := cmp.Or(dockerfile.NewExpander(s.File.Escape, s.variables()).Command(command), checkSupported(command)); err != nil {
		return "", step, err
	}
	// Stages are awaited first, so that a step's time on the display is its own.
	for _, name := range sourcesOf(command) {
		if from, err := s.findOrigin(name); err != nil {
			return "", step, err
		} else if from.stage != nil {
			if _, err := s.await(from.stage); err != nil {
				return "", step, err
			}
		}
	}
	var j job
	switch c := command.(type) {
	case *instructions.RunCommand:
		j, err = s.newRun(c)
	case *instructions.CopyCommand:
		j, err = s.newCopy(c)
	case *instructions.AddCommand:
		j, err = s.newAdd(c)
	case *instructions.WorkdirCommand:
		j = workdir{s}
		_, err = s.image.Apply(command)
	default:
		if history, err = s.image.Apply(command); errors.Is(err, errors.ErrUnsupported) {
			err = errors.New("the instruction is not supported")
		}
		return history, step, err
	}
	if err != nil {
		return "", step, err
	}
	defer j.close()
	err = s.show(text, func(output io.Writer) (cached bool, err error) {
		step, cached, err = s.perform(j, output)
		return cached, err
	})
	return j.history(), step, err
}

// await returns a stage's image. Only an ONBUILD can name one that the plan has not met.
func (s *stage) await(other *stage) (*image.Image, error) {
	s.mu.Lock()
	err := other.plan()
	if s.mu.Unlock(); err != nil {
		return nil, err
	}
	return other.result()
}
