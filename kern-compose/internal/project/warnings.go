package project

import (
	"github.com/sirupsen/logrus"

	"kern/lib/cli"
)

// RelayWarnings turns what compose-go logs, such as a variable that is not set, into notices, each given once.
func RelayWarnings() { logrus.SetFormatter(notices{}) }

type notices map[string]bool

func (given notices) Format(entry *logrus.Entry) ([]byte, error) {
	if !given[entry.Message] {
		given[entry.Message] = true
		cli.Notice("%s", entry.Message)
	}
	return nil, nil
}
