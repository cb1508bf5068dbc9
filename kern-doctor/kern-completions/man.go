package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"kern/lib/cli"
	"kern/lib/version"
)

// writePages writes kern.1, and a page for each of kern's own verbs.
func writePages(dir string) error {
	// Some actions open the state directory before they read their flags.
	state, err := os.MkdirTemp("", "kern-man-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(state)
	verbs, err := installedVerbs()
	if err := errors.Join(err, os.Setenv("KERN_STATE_DIR", state), os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	verbs = slices.DeleteFunc(verbs, func(v verb) bool { return v.summary == "" })
	for _, v := range verbs {
		p, err := verbPage(v)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, "kern-"+v.name+".1"), []byte(p.String()), 0o644)
		}
		if err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(dir, "kern.1"), []byte(indexPage(verbs).String()), 0o644)
}

func indexPage(verbs []verb) *page {
	p := newPage("kern", "run commands in isolated boxes, with no daemon and no root", "kern", "VERB [ARGUMENTS]")
	p.text("Each verb is a program of its own, kern-VERB, with a page of that name. Any such program, beside kern or on PATH, is a verb.")
	for i, v := range verbs {
		if i == 0 || v.subject != verbs[i-1].subject {
			p.add(".SS %s", v.subject)
		}
		p.add(".TP\n.BR kern\\-%s (1)\n%s", v.name, v.summary)
	}
	p.add(".SH ENVIRONMENT\n.TP\n.B KERN_STATE_DIR\n%s", "where images, boxes and volumes are kept (default: $XDG_DATA_HOME/kern, or ~/.local/share/kern)")
	p.add(".TP\n.B KERN_CONFIG\n%s", "the file of profiles (default: ~/.config/kern/kern.toml)")
	p.add(".SH EXIT STATUS\n%s", "That of the box's command, or 128+N if signal N ended it. It is 125 if kern failed or refused, "+
		"126 if the command cannot be executed, and 127 if it is not found.")
	return p
}

func verbPage(v verb) (*page, error) {
	d, err := describe(v.name)
	if err != nil {
		return nil, err
	}
	p := newPage("kern-"+v.name, v.summary, "kern "+v.name, d.Usage)
	p.text(d.About)
	if len(d.Flags) > 0 {
		p.add(".SH OPTIONS")
		p.flags(d.Flags, nil)
	}
	examples := d.Examples
	for _, action := range actionsOf(d) {
		own, err := describe(v.name, action.word)
		if err != nil {
			return nil, err
		} else if reflect.DeepEqual(own, d) {
			continue
		}
		p.add(".SH %s", strings.ToUpper("kern "+v.name+" "+action.word))
		if own.About != d.About {
			p.add(".B %s\n%s\n.PP", "kern "+own.Verb, own.Usage)
			p.text(own.About)
		}
		p.flags(own.Flags, d.Flags)
		for _, example := range own.Examples {
			if !slices.Contains(examples, example) {
				examples = append(examples, example)
			}
		}
	}
	p.add(".SH EXAMPLES\n.nf\n%s\n.fi\n.SH SEE ALSO\n.BR kern (1)", strings.Join(examples, "\n"))
	return p, nil
}

// A page is written in man(7).
type page struct{ strings.Builder }

func newPage(name, summary, command, usage string) *page {
	p := new(page)
	// With no date, the same release gives the same pages.
	p.add(".TH %s 1 \"\" \"kern %s\" \"kern manual\"\n.nh\n.ad l", strings.ToUpper(name), version.Number)
	p.add(".SH NAME\n%s \\- %s\n.SH SYNOPSIS\n.B %s\n%s\n.SH DESCRIPTION", name, summary, command, usage)
	return p
}

var (
	roffEscapes = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`)
	roffRequest = regexp.MustCompile(`(?m)^\.`)
	nonASCII    = regexp.MustCompile(`[^\x00-\x7f]`)
)

// add writes requests, with texts that stay text.
func (p *page) add(format string, texts ...any) {
	for i, text := range texts {
		escaped := roffRequest.ReplaceAllLiteralString(roffEscapes.Replace(fmt.Sprint(text)), `\&.`)
		texts[i] = nonASCII.ReplaceAllStringFunc(escaped, func(c string) string { return fmt.Sprintf(`\[u%04X]`, []rune(c)[0]) })
	}
	fmt.Fprintf(p, format+"\n", texts...)
}

// text writes paragraphs, of which those with an indented line keep their layout.
func (p *page) text(text string) {
	for i, paragraph := range strings.Split(strings.TrimRight(text, "\n"), "\n\n") {
		if i > 0 {
			p.add(".PP")
		}
		if strings.Contains("\n"+paragraph, "\n ") {
			p.add(".nf\n%s\n.fi", paragraph)
		} else {
			p.add("%s", paragraph)
		}
	}
}

func (p *page) flags(flags, leaveOut []cli.Flag) {
	for _, flag := range flags {
		if slices.Contains(leaveOut, flag) {
			continue
		}
		names, value, usage := "--"+flag.Name, "", flag.Usage
		if flag.Short != "" {
			names = "-" + flag.Short + ", " + names
		}
		if flag.Optional {
			value = "[=" + flag.Value + "]"
		} else if flag.Value != "" {
			value = " " + flag.Value
		}
		if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, flag.Default) {
			usage += " (default " + flag.Default + ")"
		}
		p.add(".TP\n\\fB%s\\fI%s\\fR\n%s", names, value, usage)
	}
}
