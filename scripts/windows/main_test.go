package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The program is built for Linux, and runs a script in place of wsl.exe.
func TestForwarding(t *testing.T) {
	dir := t.TempDir()
	program := filepath.Join(dir, "kern.exe")
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	run := func(env string, args ...string) (string, int) {
		cmd := exec.Command(program, args...)
		cmd.Env, cmd.Stdin = append(strings.Fields(env), "PATH="+dir), strings.NewReader("input\n")
		output, _ := cmd.CombinedOutput()
		return string(output), cmd.ProcessState.ExitCode()
	}
	if output, code := run("", "ps"); code != 125 || !strings.Contains(output, "install WSL 2") {
		t.Errorf("without WSL it exits %d with %q", code, output)
	}

	const wsl = "#!/bin/sh\nread -r line; printf '%s|' \"$@\" \"$WSLENV\" \"$line\"; exit 7\n"
	if err := os.WriteFile(filepath.Join(dir, "wsl.exe"), []byte(wsl), 0o755); err != nil {
		t.Fatal(err)
	}
	output, code := run("KERN_WSL_DISTRO=mine WSLENV=A/p", "box", "-v", `C:\my files:/w:ro`, `--env-file=.\a\b`, "-v", "d:/data", "-e", `A=C:\b; $c`, "--", "echo", `C:\x`)
	const want = `--distribution|mine|--exec|/usr/bin/kern|box|-v|/mnt/c/my files:/w:ro|--env-file=./a/b|-v|d:/data|-e|A=C:\b; $c|--|echo|C:\x|` +
		`A/p:KERN_WSL_DISTRO|input|`
	if output != want || code != 7 {
		t.Errorf("it exits %d with\n%s\nwant\n%s", code, output, want)
	}
}
