package boxspec

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"
)

// DefaultPath is PATH where an image sets none.
const DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// These are the most that the kernel passes to a program, in one variable and in all.
const (
	maxVariableSize = 128 << 10
	maxEnvFileSize  = 6 << 20
)

// UserEnv returns the variables of --env-file and then of -e, which therefore win.
func UserEnv(files, variables []string) ([]string, error) {
	var env []string
	for _, path := range files {
		fromFile, err := readEnvFile(path)
		if err != nil {
			return nil, err
		}
		env = append(env, fromFile...)
	}
	for _, text := range variables {
		variable, err := parseEnv(text)
		if err != nil {
			return nil, fmt.Errorf("-e: %w", err)
		}
		env = append(env, variable)
	}
	return env, nil
}

// parseEnv parses NAME=VALUE, or a bare NAME that takes the caller's value. A
// name that the caller lacks too is returned bare, which MergeEnv takes as unsetting it.
func parseEnv(text string) (string, error) {
	name, _, hasValue := strings.Cut(text, "=")
	if name == "" {
		return "", errors.New("a variable has no name; write NAME=VALUE")
	}
	if strings.ContainsFunc(name, unicode.IsSpace) {
		return "", fmt.Errorf("the variable name %q has a space in it; write NAME=VALUE", name)
	}
	if value, set := os.LookupEnv(name); set && !hasValue {
		return name + "=" + value, nil
	}
	return text, nil
}

// readEnvFile reads Docker's --env-file format: one variable a line, taken
// literally, quotes included, with comments only on lines of their own.
func readEnvFile(path string) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--env-file: %w", err)
	}
	defer file.Close()
	limited := &io.LimitedReader{R: file, N: maxEnvFileSize + 1}
	lines := bufio.NewScanner(limited)
	lines.Buffer(nil, maxVariableSize)
	var env []string
	number := 1
	for ; lines.Scan(); number++ {
		line := strings.TrimLeftFunc(strings.TrimPrefix(lines.Text(), "\ufeff"), unicode.IsSpace)
		if !utf8.ValidString(line) || strings.ContainsAny(line, "\x00\r") {
			return nil, fmt.Errorf("--env-file %s:%d: not UTF-8 text with LF or CRLF line ends; save the file as that", path, number)
		}
		if line == "" || line[0] == '#' {
			continue
		}
		variable, err := parseEnv(line)
		if err != nil {
			return nil, fmt.Errorf("--env-file %s:%d: %w", path, number, err)
		}
		env = append(env, variable)
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("--env-file %s:%d: the line is over the kernel's limit of 128 KiB", path, number)
	case err != nil:
		return nil, fmt.Errorf("--env-file: %w", err)
	case limited.N == 0:
		return nil, fmt.Errorf("--env-file %s: the file is over the kernel's limit of 6 MiB", path)
	}
	return env, nil
}

// MergeEnv joins lists of variables. The last value of a name wins.
func MergeEnv(lists ...[]string) []string {
	var merged []string
	positions := map[string]int{}
	for _, list := range lists {
		for _, variable := range list {
			name, _, _ := strings.Cut(variable, "=")
			if i, seen := positions[name]; seen {
				merged[i] = variable
			} else {
				positions[name] = len(merged)
				merged = append(merged, variable)
			}
		}
	}
	set := merged[:0]
	for _, variable := range merged {
		if strings.Contains(variable, "=") {
			set = append(set, variable)
		}
	}
	return set
}

// Getenv returns the value of one of the process's variables.
func (p *Process) Getenv(name string) string {
	for _, variable := range p.Env {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}
