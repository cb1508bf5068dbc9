// Package spelling suggests what a mistyped word was meant to be.
package spelling

// Nearest returns the candidate that is fewest slips away from word, if one is
// near enough to be a likely typo.
func Nearest(word string, candidates []string) (nearest string, ok bool) {
	limit := min(2, (len(word)+1)/2)
	for _, candidate := range candidates {
		if max(len(word), len(candidate))-min(len(word), len(candidate)) > limit {
			continue
		}
		if n := slips(word, candidate); n <= limit {
			nearest, ok, limit = candidate, true, n-1
		}
	}
	return nearest, ok
}

// slips counts the insertions, deletions, replacements and swaps of neighbours that turn a into b.
func slips(a, b string) int {
	cost := make([][]int, len(a)+1)
	for i := range cost {
		cost[i] = make([]int, len(b)+1)
		for j := range cost[i] {
			switch {
			case i == 0 || j == 0:
				cost[i][j] = i + j
			case a[i-1] == b[j-1]:
				cost[i][j] = cost[i-1][j-1]
			default:
				cost[i][j] = 1 + min(cost[i-1][j], cost[i][j-1], cost[i-1][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					cost[i][j] = min(cost[i][j], 1+cost[i-2][j-2])
				}
			}
		}
	}
	return cost[len(a)][len(b)]
}
