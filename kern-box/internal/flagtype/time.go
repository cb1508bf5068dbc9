// Package flagtype holds the kinds of flag value that several verbs take.
package flagtype

import (
	"errors"
	"strings"
	"time"
)

// A Duration is written as Go's are, or as bare seconds.
type Duration time.Duration

// Set implements pflag.Value.
func (d *Duration) Set(text string) error {
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed < 0 {
		return errors.New("write seconds, such as 30, or a time with units, such as 1m30s")
	}
	*d = Duration(parsed)
	return nil
}

func (d *Duration) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

// Type implements pflag.Value.
func (d *Duration) Type() string { return "duration" }

// A Grace is a Duration that may also be -1, for no limit.
type Grace Duration

// Set implements pflag.Value.
func (g *Grace) Set(text string) error {
	if text == "-1" {
		*g = -1
		return nil
	}
	return (*Duration)(g).Set(text)
}

func (g *Grace) String() string { return (*Duration)(g).String() }

// Type implements pflag.Value.
func (g *Grace) Type() string { return "duration" }
