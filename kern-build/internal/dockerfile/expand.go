package dockerfile

import (
	"fmt"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/shell"
)

// maxExpansion stops a variable that doubles with each line. It is what a heredoc may need.
const maxExpansion = maxSize

// An Expander puts the values of variables into words.
type Expander struct {
	escape    rune
	variables shell.EnvGetter
}

// NewExpander takes variables as NAME=VALUE, of which the last with a name wins.
func NewExpander(escape rune, variables []string) Expander {
	return Expander{escape, &bounded{EnvGetter: shell.EnvsFromSlice(variables)}}
}

// bounded gives out no more than the limit, so that nothing larger is ever put together.
type bounded struct {
	shell.EnvGetter
	given int
}

func (b *bounded) Get(name string) (string, bool) {
	value, ok := b.EnvGetter.Get(name)
	if b.given += len(value); b.given > maxExpansion {
		return "", ok
	}
	return value, ok
}

func (e Expander) process(word string, keepQuotes bool) (shell.ProcessWordResult, error) {
	lexer := shell.NewLex(e.escape)
	if keepQuotes {
		lexer = shell.NewLex('\\')
		lexer.SkipProcessQuotes = true
	}
	result, err := lexer.ProcessWordWithMatches(word, e.variables)
	if e.variables.(*bounded).given > maxExpansion {
		err = fmt.Errorf("its variables expand to more than the limit of %d MiB", maxExpansion>>20)
	}
	return result, err
}

// Word expands one word.
func (e Expander) Word(word string) (string, error) {
	result, err := e.process(word, false)
	return result.Result, err
}

// Command expands, in place, those parts of an instruction that Docker does.
func (e Expander) Command(command instructions.Command) error {
	if c, ok := command.(instructions.SupportsSingleWordExpansion); ok {
		if err := c.Expand(e.Word); err != nil {
			return err
		}
	}
	switch c := command.(type) {
	case instructions.SupportsSingleWordExpansionRaw:
		return c.ExpandRaw(func(heredoc string) (string, error) {
			result, err := e.process(heredoc, true)
			return result.Result, err
		})
	case *instructions.ExposeCommand:
		var ports []string
		for _, word := range c.Ports {
			result, err := e.process(word, false)
			if err != nil {
				return err
			}
			ports = append(ports, result.Words...)
		}
		c.Ports = ports
	}
	return nil
}
