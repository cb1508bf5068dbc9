package workspace

import (
	"cmp"
	"slices"
)

// A Change is what has become of one file. Folders have none.
type Change struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
	Kind string `json:"change"` // created, modified or deleted
}

// A Log collects the changes from Watch to Finish, whoever makes them.
type Log struct {
	Growth int64 // at the start

	workspace *Workspace
	changes   map[string]Change
}

// Watch starts a log.
func (w *Workspace) Watch() *Log {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sync()
	log := &Log{Growth: w.index.used - w.baseline, workspace: w, changes: map[string]Change{}}
	w.index.logs[log] = struct{}{}
	return log
}

// Finish returns the changes, sorted by path, and the workspace's growth.
func (l *Log) Finish() (changes []Change, growth int64) {
	w := l.workspace
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sync()
	delete(w.index.logs, l)
	changes = make([]Change, 0, len(l.changes))
	for _, change := range l.changes {
		changes = append(changes, change)
	}
	slices.SortFunc(changes, func(a, b Change) int { return cmp.Compare(a.Path, b.Path) })
	return changes, w.index.used - w.baseline
}

func (x *index) record(path string, old, now entry) {
	for log := range x.logs {
		earlier, seen := log.changes[path]
		switch isNew := earlier.Kind == "created" || !seen && !old.isFile(); {
		case isNew && !now.isFile():
			delete(log.changes, path)
		case isNew:
			log.changes[path] = Change{path, now.size, "created"}
		case now.isFile():
			log.changes[path] = Change{path, now.size, "modified"}
		default:
			log.changes[path] = Change{path, 0, "deleted"}
		}
	}
}
