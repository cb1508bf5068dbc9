package kerntest

import (
	"hash/crc64"
	"math/rand/v2"
	"os"
	"testing"
)

// Rounds is quick, unless KERN_TEST_THOROUGH is set.
func Rounds(quick, thorough int) int {
	if os.Getenv("KERN_TEST_THOROUGH") != "" {
		return thorough
	}
	return quick
}

// Random gives a test the same numbers in every run. KERN_TEST_SEED, which is any text, gives others.
func Random(t testing.TB) *rand.Rand {
	return rand.New(rand.NewPCG(1, crc64.Checksum([]byte(t.Name()+os.Getenv("KERN_TEST_SEED")), crc64.MakeTable(crc64.ISO))))
}
