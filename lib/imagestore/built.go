package imagestore

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/state"
)

func (w *Writer) heldDir() string { return filepath.Join(w.work, "held") }

// hold keeps a layer from being swept for as long as the writer lives. The store must be locked.
func (w *Writer) hold(layer Layer) error {
	if err := os.MkdirAll(w.heldDir(), 0o700); err != nil {
		return err
	}
	return cmp.Or(
		os.WriteFile(filepath.Join(w.heldDir(), layer.Folder), nil, 0o600),
		os.WriteFile(filepath.Join(w.heldDir(), Hex(layer.Blob)), nil, 0o600))
}

// AddLayer moves a layer that the caller has made, as a folder and the file of its
// skeleton, into the store, where it lasts as long as the writer. Neither need be
// on disk yet: after a power cut the next writer sweeps before it uses anything.
func (w *Writer) AddLayer(layer Layer, mapKey, folder, skeleton string) error {
	if err := os.MkdirAll(w.LayersDir(mapKey), 0o700); err != nil {
		return err
	}
	// That sweep depends on finding this writer's folder.
	if w.announced.Do(func() { w.announceErr = state.SyncDir(w.tempDir()) }); w.announceErr != nil {
		return w.announceErr
	}
	return w.exclusively(func() error {
		if err := w.hold(layer); err != nil {
			return err
		}
		for from, to := range map[string]string{folder: filepath.Join(w.LayersDir(mapKey), layer.Folder), skeleton: w.BlobPath(layer.Blob)} {
			if err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE); err != nil && err != unix.EEXIST {
				return &fs.PathError{Op: "publish", Path: to, Err: err}
			}
		}
		return nil
	})
}

// flush writes the store's file system to disk. The kernel reports a failed write
// only once, and perhaps to a flush beside this one, so the writer remembers it.
func (w *Writer) flush() error {
	w.flushing.RLock()
	if err := unix.Syncfs(int(w.lock.Fd())); err != nil {
		w.lost.Do(func() { w.lostErr = os.NewSyscallError("syncfs", err) })
	}
	w.flushing.RUnlock()
	w.flushing.Lock()
	defer w.flushing.Unlock()
	return w.lostErr
}

// flushInterval is longer than small jobs take, which therefore flush only once.
const flushInterval = 200 * time.Millisecond

// KeepFlushing has the disk write while the caller works on a large layer, which
// leaves less to wait for when it is published. A failure shows then.
func (w *Writer) KeepFlushing() (stop func()) {
	stopped := make(chan struct{})
	go func() {
		for {
			select {
			case <-time.After(flushInterval):
				_ = w.flush()
			case <-stopped:
				return
			}
		}
	}()
	return func() { stopped <- struct{}{} }
}

// ContentFolder finds a folder that completes a layer's skeleton. One under any
// id map will do, and that under mapKey is the surest to be readable.
func (s Store) ContentFolder(layer Layer, mapKey string) (string, error) {
	keys, err := listDir(s.LayersDir(""))
	for _, key := range append([]string{mapKey}, keys...) {
		folder := filepath.Join(s.LayersDir(key), layer.Folder)
		if _, err := os.Lstat(folder); !errors.Is(err, fs.ErrNotExist) {
			return folder, err
		}
	}
	return "", cmp.Or(err, fmt.Errorf("the files of layer %s are missing from the store; build the image again", ShortID(layer.DiffID)))
}
