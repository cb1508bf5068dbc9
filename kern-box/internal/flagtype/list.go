package flagtype

import "strings"

// A List is a flag that may be repeated. pflag's own sets up a CSV writer for each that is defined, which a start would feel.
type List []string

// Many returns the List that fills values.
func Many(values *[]string) *List { return (*List)(values) }

// Set adds a value.
func (l *List) Set(value string) error {
	*l = append(*l, value)
	return nil
}

func (l *List) String() string { return strings.Join(*l, ",") }

// Type is pflag's name for such a flag.
func (l *List) Type() string { return "stringArray" }
