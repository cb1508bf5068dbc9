// Command windows is kern.exe: it runs kern in the WSL distribution called kern, or in KERN_WSL_DISTRO.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"strings"
)

func main() {
	// With --exec, no shell reads the words again.
	args := []string{"--distribution", cmp.Or(os.Getenv("KERN_WSL_DISTRO"), "kern"), "--exec", "/usr/bin/kern"}
	cmd := exec.Command("wsl.exe", append(args, translate(os.Args[1:])...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdin, os.Stdout, os.Stderr, sharedEnv()
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // wsl.exe gets Ctrl-C too, and passes it on
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(exit.ExitCode())
	} else if err != nil {
		fmt.Fprintf(os.Stderr, "kern: %v; install WSL 2, and import kern-wsl-x86_64.tar.gz as the distribution kern\n", err)
		os.Exit(125)
	}
}

// windowsPath matches a word, or the value of a --flag=, that starts with C:\, .\ or ..\.
var windowsPath = regexp.MustCompile(`^(--[\w-]+=)?(?:([A-Za-z]):|(\.\.?))(\\.*)$`)

// translate rewrites Windows paths as WSL mounts them. The box's command, after --, stays as typed.
func translate(words []string) []string {
	words = slices.Clone(words)
	for i := 0; i < len(words) && words[i] != "--"; i++ {
		if m := windowsPath.FindStringSubmatch(words[i]); m != nil {
			words[i] = m[1] + cmp.Or(m[3], "/mnt/"+strings.ToLower(m[2])) + strings.ReplaceAll(m[4], `\`, "/")
		}
	}
	return words
}

// sharedEnv has WSL pass on kern's own variables, which it does only for those in WSLENV.
func sharedEnv() []string {
	shared := strings.FieldsFunc(os.Getenv("WSLENV"), func(r rune) bool { return r == ':' })
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "KERN_") {
			shared = append(shared, name)
		}
	}
	return append(os.Environ(), "WSLENV="+strings.Join(shared, ":"))
}
