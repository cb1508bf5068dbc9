// Package verb holds what the verbs that act on existing boxes share.
package verb

import (
	"errors"
	"fmt"
	"sync"

	"github.com/spf13/pflag"

	"kern/lib/boxstore"
	"kern/lib/cli"
)

// One parses args, which must name exactly one box, and returns that box.
func One(command cli.Command, flags *pflag.FlagSet, args []string) (*boxstore.Box, error) {
	if err := command.Parse(flags, args); err != nil {
		return nil, err
	}
	if flags.NArg() != 1 {
		return nil, command.UsageError("name one box")
	}
	return Find(flags.Arg(0))
}

// Some parses args, which must name at least one box.
func Some(command cli.Command, flags *pflag.FlagSet, args []string) (refs []string, err error) {
	if err := command.Parse(flags, args); err != nil {
		return nil, err
	}
	if flags.NArg() == 0 {
		return nil, command.UsageError("name at least one box")
	}
	return flags.Args(), nil
}

// Find returns one of the caller's boxes.
func Find(ref string) (*boxstore.Box, error) {
	store, err := boxstore.Open()
	if err != nil {
		return nil, err
	}
	return store.Find(ref)
}

// List returns the caller's boxes, with a notice of any that is damaged.
func List() ([]*boxstore.Box, error) {
	store, err := boxstore.Open()
	if err != nil {
		return nil, err
	}
	boxes, damage := store.List()
	if damage != nil {
		cli.Notice("%v", damage)
	}
	return boxes, nil
}

// Names returns the names of the boxes that keep chooses, newest first.
func Names(keep func(*boxstore.Box) bool) (names []string, err error) {
	boxes, err := List()
	for _, box := range boxes {
		if keep(box) {
			names = append(names, box.Name)
		}
	}
	return names, err
}

// FindAll returns those of the boxes that exist, and reports the others.
func FindAll(refs []string) (boxes []*boxstore.Box, failures Failures) {
	store, err := boxstore.Open()
	if failures.Add(err) {
		return nil, failures
	}
	for _, ref := range refs {
		if box, err := store.Find(ref); !failures.Add(err) {
			boxes = append(boxes, box)
		}
	}
	return boxes, failures
}

// atOnce bounds the boxes that are dealt with side by side, each of which takes a thread and some descriptors.
const atOnce = 128

// Each acts on the boxes side by side and then prints, in order, the name of
// each that it dealt with. A failure with one does not spare the others. If the
// refs were listed and not typed, one that has gone meanwhile is no failure.
func Each(refs []string, listed bool, act func(*boxstore.Box) error) error {
	store, err := boxstore.Open()
	if err != nil {
		return err
	}
	errs := make([]error, len(refs))
	actOn := func(i int) {
		var box *boxstore.Box
		if box, errs[i] = store.Find(refs[i]); errs[i] == nil {
			errs[i] = act(box)
			box.Close()
		}
	}
	var others sync.WaitGroup
	slots := make(chan struct{}, atOnce)
	for i := range refs {
		if i == len(refs)-1 { // the only one, as a rule
			actOn(i)
			break
		}
		slots <- struct{}{}
		others.Go(func() {
			actOn(i)
			<-slots
		})
	}
	others.Wait()
	var failures Failures
	for i, err := range errs {
		if !(listed && errors.Is(err, boxstore.ErrNotFound)) && !failures.Add(err) {
			fmt.Println(refs[i])
		}
	}
	return failures.Err
}

// Failures lets a verb go on after an error, and still fail in the end.
type Failures struct{ Err error }

// Add reports err, if there is one, and says whether there was.
func (f *Failures) Add(err error) bool {
	if err == nil {
		return false
	}
	cli.Report(err)
	if f.Err == nil {
		f.Err = &cli.Exit{Code: cli.ExitCode(err)}
	}
	return true
}

// ErrForeground is the error for what only a detached box has.
func ErrForeground(box *boxstore.Box, lacks string) error {
	return errors.New("box " + box.Name + " runs in the foreground, so it has no " + lacks + "; start it with -d")
}
