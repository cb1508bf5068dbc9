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

// A Moment is written as a date, a time, seconds since 1970, or how long ago it was.
type Moment struct{ time.Time }

// Set implements pflag.Value.
func (m *Moment) Set(text string) error {
	if seconds, err := time.ParseDuration(text + "s"); err == nil && strings.Trim(text, "0123456789.") == "" {
		m.Time = time.Unix(0, int64(seconds))
		return nil
	}
	if ago, err := time.ParseDuration(text); err == nil {
		m.Time = time.Now().Add(-ago)
		return nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, "2006-01-02T15:04Z07:00", "2006-01-02T15:04", "2006-01-02T15", time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			m.Time = moment
			return nil
		}
	}
	return errors.New("write how long ago, such as 10m, or a time, such as 2027-01-02T15:04:05")
}

func (m *Moment) String() string { return "" }

// Type implements pflag.Value.
func (m *Moment) Type() string { return "time" }
