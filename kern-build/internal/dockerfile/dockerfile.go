// Package dockerfile reads a Dockerfile with BuildKit's parser, and says at which line something is wrong.
package dockerfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/linter"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

// maxInstructions is far above any real file's, and bounds what one can make kern do before it is refused.
const maxInstructions = 10000

// A File is a parsed Dockerfile.
type File struct {
	Name   string
	Args   []instructions.ArgCommand // before the first FROM
	Stages []instructions.Stage
	Escape rune

	WantsChecks bool // it has # check=error=true
}

// ownSyntax matches the images of BuildKit's own parser.
var ownSyntax = regexp.MustCompile(`(^|/)docker/dockerfile(-upstream)?([:@]|$)`)

// Read parses a Dockerfile, which name stands for in messages.
func Read(name string, source io.Reader) (*File, error) {
	text, err := ReadText(name, source)
	if err != nil {
		return nil, err
	}
	f := &File{Name: name}
	if syntax, _, at, ok := parser.DetectSyntax(text); ok && !ownSyntax.MatchString(syntax) {
		return nil, f.At(at, fmt.Errorf("the syntax %s is not supported; kern reads that of docker/dockerfile", syntax))
	}
	if checks, _, at, ok := parser.ParseDirective("check", text); ok {
		config, err := linter.ParseLintOptions(checks)
		if err != nil {
			return nil, f.At(at, err)
		}
		f.WantsChecks = config.ReturnAsError
	}
	parsed, err := parser.Parse(bytes.NewReader(text))
	if err != nil {
		return nil, f.locate(err)
	} else if nodes := parsed.AST.Children; len(nodes) > maxInstructions {
		return nil, f.At(nodes[maxInstructions].Location(), fmt.Errorf("there are more instructions than the limit of %d", maxInstructions))
	}
	f.Escape = parsed.EscapeToken
	if f.Stages, f.Args, err = instructions.Parse(parsed.AST, nil); err != nil {
		return nil, f.locate(err)
	} else if len(f.Stages) == 0 {
		return nil, fmt.Errorf("%s has no FROM instruction", name)
	}
	for i, stage := range f.Stages {
		if first, _ := instructions.HasStage(f.Stages, stage.Name); stage.Name != "" && first != i {
			return nil, f.At(stage.Location, fmt.Errorf("an earlier stage is called %s too; rename one", stage.Name))
		}
	}
	return f, nil
}

// A LineError is an error of the instruction at a line.
type LineError struct {
	File string
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

// At gives an error a line, unless it is nil or has one.
func (f *File) At(location []parser.Range, err error) error {
	if _, located := errors.AsType[*LineError](err); err == nil || located {
		return err
	} else if len(location) == 0 {
		return fmt.Errorf("%s: %w", f.Name, err)
	}
	return &LineError{f.Name, max(1, location[0].Start.Line), err}
}

func (f *File) locate(err error) error {
	located, ok := errors.AsType[*parser.LocationError](err)
	if !ok {
		return f.At(nil, err)
	}
	// The parser's message has the line too, in its own way.
	message := regexp.MustCompile(`^dockerfile parse error on line \d+: `).ReplaceAllString(err.Error(), "")
	if message == "unterminated heredoc" {
		message += "; end it with a line that has only its word, and no space after that"
	}
	return f.At(slices.Concat(located.Locations...), errors.New(message))
}

// Instruction parses one that comes from elsewhere: an image's ONBUILD, or a command line.
func Instruction(text string) (instructions.Command, error) {
	parsed, err := parser.Parse(strings.NewReader(text))
	if err != nil {
		return nil, err
	} else if len(parsed.AST.Children) != 1 {
		return nil, errors.New("it must be one instruction")
	}
	return instructions.ParseCommand(parsed.AST.Children[0])
}
