package dockerfile

import (
	"bytes"
	"fmt"
	"io"
)

// maxSize is far above any Dockerfile or list of ignored files, heredocs and all.
const maxSize = 4 << 20

// ReadText reads a file that people edit, and gives it Unix's line ends.
func ReadText(name string, file io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > maxSize:
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, maxSize>>20)
	case bytes.IndexByte(text, 0) >= 0:
		return nil, fmt.Errorf("%s has null bytes, as UTF-16 does; save it as UTF-8", name)
	}
	lineEnd := "\r\n"
	if bytes.IndexByte(text, '\n') < 0 {
		lineEnd = "\r"
	}
	return bytes.ReplaceAll(bytes.TrimPrefix(text, []byte("\ufeff")), []byte(lineEnd), []byte("\n")), nil
}
