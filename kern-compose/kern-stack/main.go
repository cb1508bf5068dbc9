// Command kern-stack reads compose files for kern-compose, which so starts without the loader's weight.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"runtime/debug"
	"slices"

	"github.com/compose-spec/compose-go/v2/schema"

	"kern/kern-compose/internal/kube"
	"kern/kern-compose/internal/load"
	"kern/kern-compose/internal/plan"
	"kern/kern-compose/internal/project"
	"kern/kern-compose/internal/translate"
	"kern/lib/cli"
)

var command = cli.Command{
	Verb:  "stack",
	Usage: "<REQUEST",
	About: `Load compose files, check them, and print the boxes that they stand for as JSON.
kern compose starts it; you need not.`,
	Examples: []string{"kern compose config"},
}

// collectAbove is more than loading a large stack takes, and collecting would be a good part of its time.
const collectAbove = 256 << 20

func main() { cli.Main(run) }

func run(args []string) error {
	if err := command.Parse(command.Flags(), args); err != nil {
		return err
	}
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(collectAbove)
	compileSchema()
	project.RelayWarnings()
	var request plan.Request
	if json.NewDecoder(os.Stdin).Decode(&request) != nil {
		return errors.New("kern-stack is started by 'kern compose', not by hand")
	}
	model, err := load.Load(&request)
	if err != nil {
		return err
	}
	stack := translate.Translate(model, request.State)
	if !slices.ContainsFunc(stack.Problems, func(p plan.Problem) bool { return p.Level == plan.Fatal }) {
		if err := render(stack, model, request.Format); err != nil {
			return err
		}
	}
	return json.NewEncoder(os.Stdout).Encode(stack)
}

// compileSchema leaves the working folder for that, since the compiler reads its path as a URL, and fails at a % or a #.
func compileSchema() {
	if dir, err := os.Open("."); err == nil && os.Chdir("/") == nil {
		_ = schema.Validate(nil) // loading reports any failure
		_ = dir.Chdir()          // every path that matters is absolute
	}
}

func render(stack *plan.Stack, model *load.Model, format string) (err error) {
	var text []byte
	switch format {
	case plan.YAML:
		text, err = model.WithoutUnnecessaryResources().MarshalYAML()
	case plan.JSON:
		text, err = model.WithoutUnnecessaryResources().MarshalJSON()
		text = append(text, '\n')
	case plan.Kube:
		stack.Text, stack.Problems, err = kube.Manifests(model.Project, stack.Problems)
		return err
	}
	stack.Text = string(bytes.ReplaceAll(text, []byte("$"), []byte("$$"))) // so that it loads as the same stack
	return err
}
