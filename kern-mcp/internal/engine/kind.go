package engine

import (
	_ "embed"
	"fmt"
	"strings"
)

var (
	//go:embed guest/runner.py
	pythonRunner string
	//go:embed guest/rich.py
	pythonRich string
	//go:embed guest/runner.cjs
	nodeRunner string
)

// A kind is a program that can wait in a box. Each starts by printing a line and reading one.
type kind struct {
	name       string
	command    []string
	files      map[string]string // for /cell
	awaitsCell bool              // it is released at once, and takes requests; else releasing it runs the cell
	suffix     string            // of a cell's file
}

var shellCommand = []string{"sh", "-c", "echo; read _; . " + cellDir + "/start"}

const redirections = " >" + cellDir + "/out 2>" + cellDir + "/err"

var (
	python = &kind{
		name: "python3", awaitsCell: true, suffix: ".py",
		command: []string{"python3", "-u", "-c", `(lambda os, path: (os.write(1, b"\n"), os.read(0, 1), ` +
			`exec(compile(open(path, "rb", 0).read(), path, "exec"), {"__name__": "kern"})))(__import__("os"), "` + cellDir + `/runner.py")`},
		files: map[string]string{"runner.py": pythonRunner, "rich.py": pythonRich},
	}
	// Under -e, require and import start from the working folder.
	node = &kind{
		name: "node", awaitsCell: true, suffix: ".js", command: shellCommand,
		files: map[string]string{"runner.cjs": nodeRunner,
			"start": `exec </dev/null` + redirections + `; exec node -e 'require("` + cellDir + `/runner.cjs")((code) => (0, eval)(code))'`},
	}
	shell = &kind{name: "sh", suffix: ".sh", command: shellCommand}
)

// Languages are those that a cell can be in.
var Languages = []string{"python", "bash", "sh", "node"}

func kindOf(r *Request) (*kind, error) {
	switch {
	case r.Argv != nil && (len(r.Argv) == 0 || r.Argv[0] == "" || r.Argv[0][0] == '-'):
		return nil, fmt.Errorf("argv is %q; it must start with a program", r.Argv)
	case len(r.Code) > maxCodeBytes:
		return nil, fmt.Errorf("the code is over %d MiB; put the data in a file", maxCodeBytes>>20)
	case r.Argv == nil && r.Language == "python":
		return python, nil
	case r.Argv == nil && r.Language == "node":
		return node, nil
	case r.Argv == nil && r.Language != "bash" && r.Language != "sh":
		return nil, fmt.Errorf("the language %.40q is not one of %s", r.Language, strings.Join(Languages, ", "))
	case strings.ContainsRune(r.Code+strings.Join(r.Argv, ""), 0):
		return nil, fmt.Errorf("a command cannot hold a NUL")
	}
	return shell, nil
}

const (
	maxCodeBytes = 8 << 20
	// maxArgument is the most that the kernel takes in one argument.
	maxArgument = 128<<10 - 1
)

// send gives the box its next cell.
func (b *box) send(r *Request) error {
	b.cells++
	name := fmt.Sprint(b.cells, b.kind.suffix)
	code := strings.TrimPrefix(r.Code, "\ufeff")
	if b.kind.awaitsCell {
		b.keepSource(len(code))
		if err := b.put(name, code); err != nil {
			return err
		}
		return b.request(map[bool]string{false: "run ", true: "keep "}[r.keep] + cellDir + "/" + name)
	}

	// Only with -c does a shell become its last command, whose fault is then the box's.
	code = strings.ReplaceAll(code, "\r\n", "\n")
	argv := r.Argv
	if argv == nil && len(code) <= maxArgument {
		argv = []string{r.Language, "-c", "--", code}
	} else if argv == nil {
		if err := b.put(name, code); err != nil {
			return err
		}
		argv = []string{r.Language, cellDir + "/" + name}
	}
	script := "exec" + redirections + "; exec"
	for _, word := range argv {
		script += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	if err := b.put("start", script); err != nil {
		return err
	}
	return b.release()
}

// A kernel keeps the source of its latest cells, for tracebacks, in part of /cell.
const (
	keptCells = 1000
	keptBytes = maxCodeBytes
)

// keepSource counts the newest cell, and removes the oldest ones until it fits.
func (b *box) keepSource(size int) {
	b.sources, b.sourceBytes = append(b.sources, size), b.sourceBytes+size
	for len(b.sources) > keptCells || b.sourceBytes > keptBytes {
		b.remove(fmt.Sprint(b.cells-len(b.sources)+1, b.kind.suffix))
		b.sources, b.sourceBytes = b.sources[1:], b.sourceBytes-b.sources[0]
	}
}
