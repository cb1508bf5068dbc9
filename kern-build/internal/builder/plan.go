package builder

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/containerd/platforms"
	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"kern/kern-build/internal/dockerfile"
	"kern/lib/spelling"
)

// plan finds the target, and refuses what is not supported in it or in the stages that it needs.
func (b *Builder) plan() (*stage, error) {
	file := b.File
	index := len(file.Stages) - 1
	if b.Target != "" {
		var found bool
		if index, found = instructions.HasStage(file.Stages, b.Target); !found {
			return nil, b.noSuchTarget()
		}
	}
	if err := b.defineGlobals(cmp.Or(file.Stages[index].Name, "default")); err != nil {
		return nil, err
	}
	for i := range file.Stages[:index+1] {
		s := &stage{Builder: b, Stage: &file.Stages[i], index: i}
		s.result = sync.OnceValues(s.build)
		b.stages = append(b.stages, s)
	}
	return b.stages[index], b.stages[index].plan()
}

func (b *Builder) noSuchTarget() error {
	var names []string
	for _, stage := range b.File.Stages {
		if stage.Name != "" {
			names = append(names, stage.Name)
		}
	}
	if near, ok := spelling.Nearest(b.Target, names); ok {
		return fmt.Errorf("--target: %s has no stage %s; did you mean %s?", b.File.Name, b.Target, near)
	}
	return fmt.Errorf("--target: %s has no stage %s; its named stages are: %s", b.File.Name, b.Target, cmp.Or(strings.Join(names, ", "), "none"))
}

func (s *stage) plan() error {
	if s.planned {
		return nil
	}
	s.planned = true
	if err := s.planBase(); err != nil {
		return s.File.At(s.Location, err)
	}
	for _, command := range s.Commands {
		err := checkSupported(command)
		for _, name := range sourcesOf(command) {
			from, findErr := s.findOrigin(name)
			if err = cmp.Or(err, findErr); from.stage != nil {
				err, s.needs = cmp.Or(err, from.stage.plan()), append(s.needs, from.stage)
			}
		}
		if err != nil {
			return s.File.At(command.Location(), err)
		}
	}
	return nil
}

func (s *stage) planBase() error {
	expander := dockerfile.NewExpander(s.File.Escape, s.globals)
	name, nameErr := expander.Word(s.BaseName)
	platform, err := expander.Word(s.Stage.Platform)
	if err := cmp.Or(nameErr, err); err != nil {
		return err
	}
	if s.platform = s.Options.Platform; platform != "" {
		parsed, err := platforms.Parse(platform)
		if err != nil {
			return fmt.Errorf("--platform=%s: write it as linux/arm64", platform)
		}
		s.platform = new(platforms.Normalize(parsed))
	}
	earlier, isStage := instructions.HasStage(s.File.Stages[:s.index], name)
	named, isNamed := s.Named[ContextName(name)]
	switch {
	case name == "":
		return fmt.Errorf("FROM %s names no image; give its ARG a value, before the first FROM", s.BaseName)
	case isNamed && named.Image == "":
		return fmt.Errorf("FROM %s: that --build-context is a folder, and only an image can be a base", name)
	case isNamed:
		s.base.image = named.Image
	case isStage:
		s.base.stage = s.stages[earlier]
		return s.base.stage.plan()
	default:
		s.base.image = name
	}
	return nil
}

// An origin is what FROM or --from names: one of these, or a folder.
type origin struct {
	stage *stage
	image string
}

// findOrigin takes the value of --from.
func (s *stage) findOrigin(name string) (origin, error) {
	if named, ok := s.Named[ContextName(name)]; ok {
		return origin{image: named.Image}, nil
	}
	index, isStage := instructions.HasStage(s.File.Stages, name)
	if number, err := strconv.Atoi(name); err == nil {
		index, isStage = number, true
	}
	switch {
	case strings.Contains(name, "$"):
		return origin{}, fmt.Errorf("--from=%s cannot have a variable; name a stage, such as one made by FROM %[1]s AS source", name)
	case !isStage:
		return origin{image: name}, nil
	case index < 0 || index >= s.index:
		return origin{}, fmt.Errorf("--from=%s must name a stage that comes before this one", name)
	}
	return origin{stage: s.stages[index]}, nil
}

// sourcesOf returns an instruction's values of --from.
func sourcesOf(command instructions.Command) (names []string) {
	switch c := command.(type) {
	case *instructions.CopyCommand:
		names = append(names, c.From)
	case *instructions.RunCommand:
		for _, mount := range instructions.GetMounts(c) {
			names = append(names, mount.From)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// checkSupported is called before the build, and again once an instruction's variables have their values.
func checkSupported(command instructions.Command) error {
	switch c := command.(type) {
	case *instructions.AddCommand:
		if c.KeepGitDir != nil || slices.ContainsFunc(c.SourcePaths, isGit) {
			return errors.New("ADD from a Git repository is not supported; clone it in a RUN, or into the context")
		}
	case *instructions.RunCommand:
		if instructions.GetSecurity(c) == instructions.SecurityInsecure {
			return errors.New("RUN --security=insecure is not supported: every step is confined")
		} else if len(instructions.GetDevices(c)) > 0 {
			return errors.New("RUN --device is not supported: a step gets no devices")
		}
		if slices.ContainsFunc(mountsAsWritten(c), func(m *instructions.Mount) bool { return m.Type == instructions.MountTypeSSH }) {
			return errors.New("RUN --mount=type=ssh is not supported; give the step a key with --mount=type=secret")
		}
	}
	return nil
}

// mountsAsWritten parses an instruction's mounts, unless that has been done or takes a variable.
func mountsAsWritten(c *instructions.RunCommand) []*instructions.Mount {
	if !slices.ContainsFunc(instructions.GetMounts(c), func(m *instructions.Mount) bool { return m.Target != "" || m.Type != instructions.MountTypeBind }) {
		_ = c.Expand(func(word string) (string, error) { return word, nil }) // which starts from the text each time
	}
	return instructions.GetMounts(c)
}
