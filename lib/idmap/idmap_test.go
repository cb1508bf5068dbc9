package idmap

import (
	"math/rand/v2"
	"testing"
)

// However the ranges overlap, a map names each host id once, and numbers the box's ids from 0.
func TestMapsAreOneToOne(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		caller, inside := random.Uint32N(60), random.Uint32N(60)
		var spans []span
		want := map[uint32]bool{caller: true}
		for range random.IntN(4) {
			s := span{random.Uint32N(40), random.Uint32N(20)}
			spans = append(spans, s)
			for n := range s.count {
				want[s.first+n] = true
			}
		}
		extents := arrange(inside, caller, disjoint(spans, caller))
		boxIDs, total := map[uint32]bool{}, 0
		for _, e := range extents {
			total += int(e.Count)
		}
		for host := range want {
			if id, ok := extents.Inside(host); ok && (id == inside) == (host == caller) && (id == inside || int(id) < len(want)) {
				boxIDs[id] = true
			}
		}
		if total != len(want) || len(boxIDs) != len(want) {
			t.Fatalf("caller %d as %d with %v gives %v", caller, inside, spans, extents)
		}
	}
}
