package boxspec

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

// The longest names. A box's is also its host name, which the kernel limits.
const (
	MaxBoxName    = 64
	MaxVolumeName = 200
)

// IDLength is the number of hex digits in a box's id.
const IDLength = 12

// NewID returns a random id. The generator is the runtime's ChaCha8, which the kernel seeds.
func NewID() string {
	const limit = 1 << (4 * IDLength)
	return strconv.FormatUint(limit|rand.Uint64N(limit), 16)[1:]
}

// CheckName applies Docker's rule for names, which also makes them safe as file names.
func CheckName(name string, limit int) error {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if name == "" || len(name) > limit || !strings.Contains(alphanumeric, name[:1]) || strings.Trim(name, alphanumeric+"_.-") != "" {
		return fmt.Errorf("%.80q is not a valid name; use up to %d letters, digits, '_', '.' and '-', starting with a letter or digit", name, limit)
	}
	return nil
}
