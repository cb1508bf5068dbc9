package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// stateBelow returns where kern's state lies below a host path, and refuses a
// path inside it. Files are compared by identity, since a bind mount on the host gives one two names.
func (p *planner) stateBelow(source string) (hidden []string, err error) {
	if p.stateChain == nil {
		p.stateChain = ancestry(string(p.State))
	}
	chain := ancestry(source)
	if len(chain) == 0 || len(p.stateChain) == 0 {
		return nil, errors.New("it has just been removed")
	}
	if slices.ContainsFunc(chain, p.stateChain[0].same) {
		return nil, fmt.Errorf("it is kern's own state (%s), which no box may have", p.State)
	}
	if i := slices.IndexFunc(p.stateChain, chain[0].same); i >= 0 {
		hidden = append(hidden, strings.TrimPrefix(string(p.State), p.stateChain[i].path))
	}
	return hidden, nil
}

type ancestor struct {
	path string
	info fs.FileInfo
}

func (a ancestor) same(b ancestor) bool { return os.SameFile(a.info, b.info) }

// ancestry lists a link-free path and the folders above it.
func ancestry(name string) (chain []ancestor) {
	for ; ; name = path.Dir(name) {
		info, err := os.Stat(name)
		if err != nil {
			return nil
		}
		if chain = append(chain, ancestor{name, info}); name == "/" {
			return chain
		}
	}
}
