package cli

import (
	"encoding/json"
	"os"

	"github.com/spf13/pflag"
)

// DescribeVariable makes --help print a Description as JSON, if it is set to "json".
// It is a variable, so that a program that is not kern's sees nothing but --help.
const DescribeVariable = "KERN_HELP"

// A Description is what completions and man pages are made from.
type Description struct {
	Verb     string   `json:"verb"`
	Usage    string   `json:"usage"`
	About    string   `json:"about"`
	Examples []string `json:"examples"`
	Flags    []Flag   `json:"flags"`
}

// A Flag is one line of a verb's help.
type Flag struct {
	Name     string `json:"name"`
	Short    string `json:"short,omitempty"`
	Value    string `json:"value,omitempty"`    // the word that stands for it; empty for a switch
	Optional bool   `json:"optional,omitempty"` // the value must follow an equals sign, or be left out
	Default  string `json:"default,omitempty"`
	Usage    string `json:"usage"`
}

func (c Command) describe(flags *pflag.FlagSet) error {
	d := Description{c.Verb, c.Usage, c.About, c.Examples, []Flag{}}
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			value, usage := pflag.UnquoteUsage(flag)
			d.Flags = append(d.Flags, Flag{flag.Name, flag.Shorthand, value, value != "" && flag.NoOptDefVal != "", flag.DefValue, usage})
		}
	})
	encoded, _ := json.Marshal(&d) // of plain values
	_, err := os.Stdout.Write(append(encoded, '\n'))
	return err
}
