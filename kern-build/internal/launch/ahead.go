package launch

import (
	"sync"

	"kern/lib/boxspec"
	"kern/lib/sandbox"
)

// A headStart is the next step's box as far as sandbox.Begin takes it: its cgroup, its namespaces and
// its kern-net, which are made while this step runs. One that is left over ends with the launcher.
type headStart struct {
	id    string
	begun func() (*sandbox.Box, error)
}

// headStarts has at most one for each Network, since in all else that Begin reads the steps of a build are alike.
var headStarts sync.Map

// beginAhead starts to make one for another step like this. The launcher must wait
// for that before it ends, since until there is a keeper nothing would remove the cgroup.
func beginAhead(network Network, like sandbox.Config) (wait func()) {
	spec := *like.Spec
	spec.ID = boxspec.NewID()
	spec.Name = spec.ID
	next := headStart{spec.ID, sync.OnceValues(func() (*sandbox.Box, error) { return sandbox.Begin(&spec, like.State, spec.IDs, "") })}
	if _, exists := headStarts.LoadOrStore(network, next); exists {
		return func() {}
	}
	go next.begun()
	return func() { _, _ = next.begun() } // an error is for the step that takes it
}

// begin takes the head start, whose id the box then has, or begins a box.
func begin(network Network, config sandbox.Config) (*sandbox.Box, error) {
	if taken, ok := headStarts.LoadAndDelete(network); ok {
		config.Spec.ID, config.Spec.Name = taken.(headStart).id, taken.(headStart).id
		return taken.(headStart).begun()
	}
	return sandbox.Begin(config.Spec, config.State, config.Spec.IDs, "")
}
