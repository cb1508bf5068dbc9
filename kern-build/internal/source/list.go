package source

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"kern/lib/tree"
)

// A Node is a file of a Root, with those below it in the order of their names.
type Node struct {
	Name     string
	Stat     unix.Stat_t
	Children []Node
}

// IsDir reports whether the node is a folder.
func (n *Node) IsDir() bool { return n.Stat.Mode&unix.S_IFMT == unix.S_IFDIR }

// A place is a path that is being listed, with what each filter says of it.
type place struct {
	path     string // in the root
	relative string // to where the listing began
	verdicts [2]verdict
}

// A lister reads a tree with as many threads as there are cores.
type lister struct {
	root    *Root
	filters [2]*Filter // for the path in the root, and for the relative one
	threads *tree.Threads
}

func (l *lister) child(parent *place, name string) place {
	p := place{path: join(parent.path, name), relative: join(parent.relative, name)}
	p.verdicts = [2]verdict{l.filters[0].judge(p.path, parent.verdicts[0]), l.filters[1].judge(p.relative, parent.verdicts[1])}
	return p
}

func join(dir, name string) string {
	if dir == "." {
		return name
	}
	return dir + "/" + name
}

func (p *place) hidden() bool { return p.verdicts[0].matched || p.verdicts[1].matched }

// pruned reports whether nothing at or below a place can show.
func (l *lister) pruned(p *place) bool {
	return p.verdicts[0].matched && !l.filters[0].mayExceptBelow(p.path) || p.verdicts[1].matched && !l.filters[1].mayExceptBelow(p.relative)
}

// list returns the tree at a clean, relative path that has no link, or nil if
// all of it is ignored. It leaves out what exclude matches, relative to that path.
func (r *Root) list(path string, exclude *Filter) (*Node, error) {
	l := &lister{r, [2]*Filter{r.ignore, exclude}, tree.SpareThreads()}
	top, node := &place{path: path, relative: ".", verdicts: [2]verdict{r.verdict(path)}}, new(Node)
	fd, err := tree.OpenBeneath(r.fd, path, unix.O_PATH)
	if err == nil {
		err = cmp.Or(unix.Fstat(fd, &node.Stat), unix.Close(fd))
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	if !top.hidden() && !r.offers(path, &node.Stat) {
		return nil, nil
	} else if node.IsDir() && !l.pruned(top) {
		err = l.fill(node, top)
	}
	if top.hidden() && len(node.Children) == 0 {
		return nil, err
	}
	return node, err
}

// fill lists a folder.
func (l *lister) fill(dir *Node, at *place) error {
	places, err := l.read(dir, at)
	if err != nil {
		return err
	}
	work := tree.Crew{Threads: l.threads}
	for i := range dir.Children {
		if dir.Children[i].IsDir() {
			work.Do(func() error { return l.fill(&dir.Children[i], &places[i]) })
		}
	}
	err = work.Wait()
	// A hidden folder shows only for the sake of what is in it.
	kept := 0
	for i := range dir.Children {
		if !places[i].hidden() || len(dir.Children[i].Children) > 0 {
			dir.Children[kept] = dir.Children[i]
			kept++
		}
	}
	dir.Children = dir.Children[:kept]
	return err
}

// read gives a folder its children, but not theirs.
func (l *lister) read(dir *Node, at *place) ([]place, error) {
	if len(at.path) >= unix.PathMax {
		return nil, fmt.Errorf("%.60s...: the path is longer than %d bytes", at.path, unix.PathMax)
	}
	fd, err := tree.OpenBeneath(l.root.fd, at.path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: at.path, Err: err}
	}
	file := os.NewFile(uintptr(fd), at.path)
	defer file.Close()
	names, err := file.Readdirnames(0)
	slices.Sort(names)
	places := make([]place, 0, len(names))
	dir.Children = make([]Node, 0, len(names))
	for _, name := range names {
		p, node := l.child(at, name), Node{Name: name}
		if l.pruned(&p) {
			continue
		}
		if err := unix.Fstatat(fd, name, &node.Stat, unix.AT_SYMLINK_NOFOLLOW); err == unix.ENOENT {
			continue
		} else if err != nil {
			return nil, &fs.PathError{Op: "stat", Path: p.path, Err: err}
		}
		if l.root.offers(p.path, &node.Stat) {
			places, dir.Children = append(places, p), append(dir.Children, node)
		}
	}
	return places, err
}

func (r *Root) offers(path string, stat *unix.Stat_t) bool {
	return stat.Mode&unix.S_IFMT != unix.S_IFSOCK && (r.Withheld == nil || !r.Withheld(path, stat)) // no layer can hold a socket
}
