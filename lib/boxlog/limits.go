package boxlog

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"kern/lib/boxspec"
)

// ParseLimits lays each --log-opt over the defaults, which are those of Docker's "local" driver.
func ParseLimits(opts []string) (boxspec.LogLimits, error) {
	limits := boxspec.LogLimits{FileSize: 20 << 20, Files: 5}
	for _, opt := range opts {
		var err error
		switch key, value, _ := strings.Cut(opt, "="); key {
		case "max-size":
			limits.FileSize, err = boxspec.ParseSize(value)
		case "max-file":
			limits.Files, err = strconv.Atoi(value)
		default:
			err = errors.ErrUnsupported
		}
		if err != nil || limits.FileSize < 1<<10 || limits.FileSize > MaxFileSize || limits.Files < 1 {
			return limits, fmt.Errorf("--log-opt %s: use max-size=SIZE, from 1k to 1g, or max-file=N, from 1 up", opt)
		}
	}
	return limits, nil
}
