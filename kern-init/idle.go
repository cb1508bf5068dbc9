package main

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// settlingTime keeps unmapCode away from the box's own start, and spares a brief box it altogether.
const settlingTime = 500 * time.Millisecond

// unmapCode lets go of the pages of the executable, nearly all of which only the
// start has needed. The kernel maps again those that are used. Collecting garbage
// would not help likewise: the collector's own tables are larger than what it frees.
func unmapCode() {
	mappings, err := os.Open("/proc/self/smaps")
	if err != nil {
		return
	}
	var unused [][2]uintptr
	var span [2]uintptr
	for lines := bufio.NewScanner(mappings); lines.Scan(); {
		switch line := lines.Bytes(); {
		case bytes.Contains(line, []byte(" r-xp ")), bytes.Contains(line, []byte(" r--p ")):
			if bytes.ContainsRune(line, '/') { // of a file
				_, _ = fmt.Sscanf(string(line), "%x-%x", &span[0], &span[1]) // failing, it stays empty
			}
		case bytes.HasPrefix(line, []byte("Anonymous:")):
			// A page that was written, as by a loader, could not be read back from the file.
			if span[1] != 0 && bytes.HasSuffix(line, []byte(" 0 kB")) {
				unused = append(unused, span)
			}
			span = [2]uintptr{}
		}
	}
	mappings.Close()
	for _, span := range unused {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, span[0], span[1]-span[0], unix.MADV_DONTNEED) // only advice
	}
}
