package dockerfile

import (
	"fmt"
	"strings"
	"testing"
)

// As Windows saves it, a Dockerfile gives the same instructions, or the same error.
func FuzzRead(f *testing.F) {
	for _, text := range []string{
		"# syntax=docker/dockerfile:1\nARG A=1\nFROM a AS b\nRUN --mount=type=cache,target=/c <<E\nx\nE\nCOPY --from=b a \\\n /$A/\nEXPOSE ${A:-80}\n",
		"# escape=`\nFROM a\nENV A=`\n1\nHEALTHCHECK CMD x\nONBUILD ADD a b", "FROM a AS b\nFROM a AS B", "# check=skip=all\nRUN <<E", "",
	} {
		f.Add(text)
	}
	describe := func(text string) string {
		file, err := Read("f", strings.NewReader(text))
		if err != nil {
			return err.Error()
		}
		var described string
		for _, stage := range file.Stages {
			for _, command := range stage.Commands {
				described += fmt.Sprintln(stage.BaseName, command, command.Location(), NewExpander(file.Escape, []string{"A=1"}).Command(command) == nil)
			}
		}
		return described
	}
	f.Fuzz(func(t *testing.T, text string) {
		// A suggestion for a misspelt word is any of the nearest.
		got, _, _ := strings.Cut(describe(text), "(did you mean")
		if same, _, _ := strings.Cut(describe("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")), "(did you mean"); same != got && !strings.ContainsAny(text, "\r\ufeff") {
			t.Fatalf("got\n%s\nand from Windows\n%s", got, same)
		}
	})
}
