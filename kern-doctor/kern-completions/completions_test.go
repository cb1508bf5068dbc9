package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"kern/lib/kerntest"
)

func TestMain(m *testing.M) { kerntest.Main(m) }

// furnished has one of everything that has a name.
func furnished(t *testing.T) *kerntest.Login {
	l := kerntest.As(t, kerntest.User)
	l.StopBoxesAtEnd()
	l.Load("tiny:one", nil, kerntest.Busybox(t)).Exits(0)
	l.WriteFile("vars.env", "", 0o644)
	l.WriteFile("shop.yaml", "services: {cache: {image: tiny}}", 0o644)
	l.WriteFile("root/file", "", 0o644)
	l.Shell(`kern box web --image tiny:one -d -- sleep 600; kern box done --image tiny:one -d -- true; kern wait done
		kern volume create data; kern pod create shop
		kern config add vcpu:heavy --cpus 1; kern config add disk:0 --path /var/tmp`).Exits(0)
	return l
}

func TestCandidates(t *testing.T) {
	t.Parallel()
	l := furnished(t)
	for typed, want := range map[string]string{
		"vol":                           "volume",
		"ini":                           "",
		"help rm":                       "rm rmi",
		"stop ":                         "web",
		"start ":                        "done",
		"rm -f web ":                    "done web",
		"logs --tail 5 w":               "web",
		"logs web ":                     "",
		"logs -fn ":                     "",
		"logs -fn5 w":                   "web",
		"exec -u root ":                 "web",
		"exec web ls -":                 "files",
		"cp w":                          "files web:",
		"box --read":                    "--read-only",
		"box --image ":                  "tiny:one host",
		"box --image=t":                 "--image=tiny:one",
		"box --pull ":                   "missing always never",
		"box --net ":                    "none nat host container:",
		"box --restart=u":               "--restart=unless-stopped",
		"box --rootfs ":                 "folders",
		"box -itv ":                     "files data:",
		"box --pod ":                    "shop",
		"box dev -d ":                   "vcpu:heavy",
		"box dev -- sh -":               "files",
		"update v":                      "vcpu:heavy",
		"rmi ":                          "tiny:one",
		"volume ":                       "create ls inspect rm prune",
		"volume ls --q":                 "--quiet",
		"volume rm ":                    "data",
		"volume create ":                "",
		"pod create --s":                "--shared-net",
		"config --config vars.env se":   "setup",
		"config rm ":                    "vcpu:heavy disk:0",
		"config add vcpu:light --cpuse": "--cpuset-cpus",
		"commit done ":                  "tiny:one",
		"build --network ":              "default none host",
		"compose st":                    "start stop",
		"compose pu":                    "pull",
		"compose sh":                    "files",
		"compose shop.yaml r":           "restart run",
		"compose shop.yaml logs ":       "cache",
		"compose -f shop.yaml exec -T ": "cache",
		"compose down --vol":            "--volumes",
		"nonesuch ":                     "files",
	} {
		output := l.Kern(append([]string{"completions", "complete"}, strings.Split(typed, " ")...)...).Exits(0).Quietly().Stdout
		words := strings.Fields(regexp.MustCompile(`^paths=|\t.*`).ReplaceAllString(output, ""))
		if got := strings.Join(words, " "); got != want {
			t.Errorf("%q is completed by %q, want %q", typed, got, want)
		}
	}
}

// Each shell is typed at, and the line that it then runs is read back.
func TestTabInRealShells(t *testing.T) {
	t.Parallel()
	l := furnished(t)
	l.Env = append(l.Env, "TERM=xterm")
	l.WriteFile("bashrc", "source <(kern completions bash)\n", 0o644)
	l.WriteFile(".zshrc", "fpath=(~/functions $fpath); autoload compinit; compinit -u\n", 0o644)
	l.WriteFile("sourced/.zshrc", "autoload compinit; compinit -u; source <(kern completions zsh)\n", 0o644)
	l.Shell(`mkdir -p functions .config/fish/completions .local/share/fish/generated_completions
		kern completions zsh >functions/_kern; kern completions fish >.config/fish/completions/kern.fish`).Exits(0)
	lines := [][2]string{
		{"kern vol\tinsp\td\t", "kern volume inspect data"},
		{"kern box --ima\ttiny:\t--env-file=va\tvcpu:h\t", "kern box --image tiny:one --env-file=vars.env vcpu:heavy"},
		{"kern box -e 'A=b c' --image=ti\t-v da\t/d --rootfs ro\t", "kern box -e A=b c --image=tiny:one -v data:/d --rootfs root"},
		{"kern cp we\t/etc va\t", "kern cp web:/etc vars.env"},
	}
	for _, shell := range []string{"bash --rcfile bashrc", "zsh -d", "env ZDOTDIR=sourced zsh -d", "fish"} {
		words := strings.Fields(shell)
		p := l.StartOnTerminal(l.Command(words[0], words[1:]...), 24, 200)
		p.Type("printf 'rea%s\\n' dy\r").Await("ready")
		for _, line := range lines {
			// Ctrl-A goes to the start of the line.
			p.Type(line[0] + "\x01echo >>typed \r")
			kerntest.Eventually(t, shell+" runs the line", func() bool {
				typed, _ := os.ReadFile(l.Path("typed"))
				return strings.HasSuffix(string(typed), "\n")
			})
			if got := strings.TrimRight(l.Shell("cat typed; rm typed").Stdout, "/\n"); got != line[1] {
				t.Errorf("%s completes %q to %q, want %q", shell, line[0], got, line[1])
			}
		}
		p.Type("exit\r").Finish().Exits(0)
	}
}

func TestAnAddedVerbIsOfferedAndAskedOnlyForHelp(t *testing.T) {
	t.Parallel()
	l := kerntest.As(t, kerntest.User)
	l.WriteFile("path/kern-greet", "#!/bin/sh\necho \"$@\" | tee -a ~/asked\n", 0o755)
	l.Shell(`PATH=$PATH:$PWD/path; kern completions complete gre; kern completions complete greet you ''; cat asked`).
		Prints("paths=", "greet\t", "paths=files", "--help")
}

func TestManPagesHaveEveryFlagOfEveryVerb(t *testing.T) {
	t.Parallel()
	l := kerntest.As(t, kerntest.User)
	l.Shell(`kern completions man pages; ls -A`).Prints("pages")
	l.Shell(`mandoc -T lint -W warning pages/* | grep -v 'missing date' || true`).Prints()
	render := func(page string) string {
		return l.Shell(`mandoc -T ascii -O width=500 "pages/$1.1" | sed 's/.\x08//g'`, page).Exits(0).Stdout
	}
	index := render("kern")
	programs, _ := filepath.Glob(kerntest.Bin + "/kern-*")
	helps := [][]string{{"volume", "prune"}, {"pod", "create"}, {"config", "add"}, {"compose", "up"}, {"compose", "restart"}}
	for _, program := range programs {
		helps = append(helps, []string{strings.TrimPrefix(filepath.Base(program), "kern-")})
	}
	for _, words := range helps {
		page, help := render("kern-"+words[0]), l.Kern(append(words, "--help")...).Exits(0).Stdout
		_, examples, _ := strings.Cut(help, "Examples:\n")
		for _, want := range slices.Concat(regexp.MustCompile(`(-\w, )?--[a-z-]+`).FindAllString(help, -1), strings.Split(examples, "\n")) {
			if !strings.Contains(page, strings.TrimSpace(want)) {
				t.Errorf("the page of %v lacks %q:\n%s", words, want, page)
			}
		}
		if !strings.Contains(index, "kern-"+words[0]+"(1)") {
			t.Errorf("kern(1) does not list %s", words[0])
		}
	}
}

func TestMistakes(t *testing.T) {
	l := kerntest.As(t, kerntest.User)
	l.Kern("completions").Refuses("choose one of bash, zsh, fish and man")
	l.Kern("completions", "tcsh").Refuses("choose one of bash")
	l.Kern("completions", "man").Refuses("name one folder")
	l.Kern("completions", "man", "/proc/pages").Refuses("/proc/pages")
}
