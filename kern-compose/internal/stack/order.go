package stack

import (
	"maps"
	"slices"
	"sync"
)

// A graph has, for each service, those that come before it. Names that are not keys count for nothing.
type graph map[string][]string

// sorted puts each service after those that it needs. Boxes made from different versions of
// a file can need each other in a circle, which is cut where it closes.
func (g graph) sorted() (order []string) {
	seen := map[string]bool{}
	var visit func(name string)
	visit = func(name string) {
		if _, known := g[name]; known && !seen[name] {
			seen[name] = true
			for _, needed := range g[name] {
				visit(needed)
			}
			order = append(order, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(g)) {
		visit(name)
	}
	return order
}

// walk deals with each service as soon as it has dealt with those before it.
func (g graph) walk(act func(name string) error) error {
	done, order := map[string]chan struct{}{}, g.sorted()
	var before [][]chan struct{}
	for i, name := range order {
		before = append(before, nil)
		for _, needed := range g[name] {
			if done[needed] != nil {
				before[i] = append(before[i], done[needed])
			}
		}
		done[name] = make(chan struct{})
	}
	return sideBySide(len(order), func(i int) error {
		defer close(done[order[i]])
		for _, needed := range before[i] {
			<-needed
		}
		return act(order[i])
	})
}

func sideBySide(count int, act func(i int) error) error {
	errs := make([]error, count)
	var all sync.WaitGroup
	for i := range count {
		all.Go(func() { errs[i] = act(i) })
	}
	all.Wait()
	return allOf(errs)
}
