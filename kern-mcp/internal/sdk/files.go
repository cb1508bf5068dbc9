package sdk

import (
	"cmp"
	"fmt"
	"io"
	"os"

	"kern/kern-mcp/internal/workspace"
)

const maxEntries = 1_000_000

func upload(w *workspace.Workspace, host, path string) error {
	file, err := os.Open(host)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return w.Write(path, file, info.Size())
}

// download has a limit since a cell can make a sparse file of any size.
func download(w *workspace.Workspace, path, host string, limit int64) error {
	from, size, err := w.Read(path)
	if err != nil {
		return err
	}
	defer from.Close()
	if size > limit {
		return fmt.Errorf("%s has %d bytes, and the limit of this read is %d; give a higher one", path, size, limit)
	}
	to, err := os.OpenFile(host, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, io.LimitReader(from, size))
	return cmp.Or(err, to.Close())
}

func list(w *workspace.Workspace, path string) ([]workspace.Entry, error) {
	entries, complete, err := w.List(path, maxEntries)
	if err == nil && !complete {
		err = fmt.Errorf("%s has over %d entries; list a folder in it", path, maxEntries)
	}
	return entries, err
}
