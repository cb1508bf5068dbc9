package cli

import (
	"errors"
	"strings"
	"time"
)

// A Moment is a flag's value, written as a date, a time, seconds since 1970, or how long ago it was.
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
