package limit

import (
	"reflect"
	"testing"

	"kern/lib/procfs"
)

// No process can be held in the midst of an exec, so a test of a real box meets this case only by chance.
func TestAProcessOfNoKnownFamilyGoesWithItsParent(t *testing.T) {
	got := map[uint64][]int{}
	for family, members := range byFamily([]procfs.Footprint{
		{PID: 1, Family: 100}, {PID: 2, Parent: 4}, {PID: 3, Parent: 1, Family: 200}, {PID: 4, Parent: 3}, {PID: 5, Parent: 1},
		{PID: 6, Parent: 99}, {PID: 7, Parent: 8}, {PID: 8, Parent: 7},
	}) {
		for _, member := range members {
			got[family] = append(got[family], member.PID)
		}
	}
	if want := map[uint64][]int{100: {1, 5}, 200: {2, 3, 4}, 0: {6, 7, 8}}; !reflect.DeepEqual(got, want) {
		t.Errorf("the families are %v, want %v", got, want)
	}
}
