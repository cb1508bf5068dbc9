// Package boxlog owns the format of a detached box's log.
//
// A log is a row of numbered segments. N.log is the output exactly as written,
// and N.index says which stream wrote each stretch of it, and when. An entry is
// written before its bytes, and the kernel moves those from the pipe to the
// file, so a supervisor that is killed at any moment has lost nothing.
package boxlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Dir is the log's folder within the box's.
const Dir = "logs"

// MaxFileSize keeps an offset, with the largest pipe's content past it, within 31 bits.
const MaxFileSize = 1 << 30

// A Stream is a descriptor number of the workload's.
type Stream int32

// The streams. A terminal is Stdout.
const (
	Stdout Stream = 1
	Stderr Stream = 2
)

// An entry says that the bytes from Offset up to the next entry's are of one stream and time.
type entry struct {
	Seconds, Nanoseconds int64
	Offset               int32
	Stream               Stream
}

const entrySize = 24

func (e entry) time() time.Time { return time.Unix(e.Seconds, e.Nanoseconds) }

func (e entry) encode() (raw [entrySize]byte) {
	binary.LittleEndian.PutUint64(raw[0:], uint64(e.Seconds))
	binary.LittleEndian.PutUint64(raw[8:], uint64(e.Nanoseconds))
	binary.LittleEndian.PutUint32(raw[16:], uint32(e.Offset))
	binary.LittleEndian.PutUint32(raw[20:], uint32(e.Stream))
	return raw
}

func decodeEntry(raw []byte) entry {
	return entry{
		int64(binary.LittleEndian.Uint64(raw[0:])), int64(binary.LittleEndian.Uint64(raw[8:])),
		int32(binary.LittleEndian.Uint32(raw[16:])), Stream(binary.LittleEndian.Uint32(raw[20:])),
	}
}

func dataPath(dir string, segment int) string  { return fmt.Sprintf("%s/%06d.log", dir, segment) }
func indexPath(dir string, segment int) string { return fmt.Sprintf("%s/%06d.index", dir, segment) }

// segments lists the numbers of the segments, oldest first.
func segments(dir string) ([]int, error) {
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var numbers []int
	for _, file := range files {
		if digits, ok := strings.CutSuffix(file.Name(), ".log"); ok {
			if n, err := strconv.Atoi(digits); err == nil {
				numbers = append(numbers, n)
			}
		}
	}
	slices.Sort(numbers)
	return numbers, nil
}

func (s Stream) String() string {
	if s == Stderr {
		return "stderr"
	}
	return "stdout"
}
