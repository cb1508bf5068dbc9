package config

import (
	"regexp"
	"strings"
)

// A statement is a table's header, or a key and its value. The TOML library
// keeps no place for these, which messages and edits need.
type statement struct {
	line       int
	start, end int // in the text, from the start of a line to just after the end of one
	comments   []string
}

const byteOrderMark = "\uFEFF"

// maxNesting is far more than any key needs. The library's time and stack grow with the depth.
const maxNesting = 16

// landmark matches a string, a comment or punctuation. An unclosed string matches too, which keeps the scan linear.
var landmark = regexp.MustCompile(`(?s)"""(?:\\.?|[^\\])*?(?:"{3,5}|\z)|'''.*?(?:'{3,5}|\z)|"(?:\\[^\n]|[^"\\\n])*"?|'[^'\n]*'?|#[^\r\n]*|[\[\]{}.\n]`)

// split finds the statements of valid TOML. In any text, it gives the first line that is nested too deeply, or 0.
func split(text string) (statements []statement, tooDeep int) {
	line, brackets, dots := 1, 0, 0
	current := statement{line: line, start: len(text) - len(strings.TrimPrefix(text, byteOrderMark))}
	finish := func(end int) {
		if content := strings.TrimSpace(text[current.start:end]); content != "" && content[0] != '#' {
			current.end = end
			statements = append(statements, current)
		}
		current = statement{line: line, start: end}
	}
	for _, at := range landmark.FindAllStringIndex(text, -1) {
		mark := text[at[0]:at[1]]
		line += strings.Count(mark, "\n")
		switch {
		case mark == "[" || mark == "{":
			brackets++
		case mark == "]" || mark == "}":
			brackets = max(brackets-1, 0)
		case mark == ".":
			dots++
		case strings.HasPrefix(mark, "#"):
			current.comments = append(current.comments, mark)
		case mark == "\n":
			if dots = 0; brackets == 0 {
				finish(at[1])
			}
		}
		if brackets+dots > maxNesting {
			return nil, line
		}
	}
	finish(len(text))
	return statements, 0
}
