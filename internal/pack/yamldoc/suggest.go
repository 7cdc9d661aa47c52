package yamldoc

import (
	"fmt"
	"iter"
	"slices"
	"strings"
)

// Suggest ends a message about an unknown name: with the known name that was
// probably meant, or else with the choices.
func Suggest(name string, known iter.Seq[string]) string {
	const mostCompared, mostChoices = 200, 30
	var names []string
	for candidate := range known {
		names = append(names, candidate)
		if len(names) > mostCompared {
			return ""
		}
	}
	slices.Sort(names)
	if meant, ok := nearest(name, names); ok {
		return fmt.Sprintf("; did you mean %q?", meant)
	}
	if len(names) == 0 || len(names) > mostChoices {
		return ""
	}
	return "; choose from " + strings.Join(names, ", ")
}

// nearest returns the one of names that name is a slip of the fingers for.
func nearest(name string, names []string) (best string, ok bool) {
	fewest := min(2+len(name)/5, len(name))
	for _, candidate := range names {
		if n := edits(strings.ToLower(name), strings.ToLower(candidate), fewest); n < fewest {
			best, fewest, ok = candidate, n, true
		}
	}
	return best, ok
}

// edits counts the insertions, deletions, changes and swaps that turn a into
// b. It answers limit for texts that are plainly further apart than that.
func edits(a, b string, limit int) int {
	const longestName = 40
	if max(len(a), len(b)) > longestName || max(len(a)-len(b), len(b)-len(a)) >= limit {
		return limit
	}
	cost := make([][]int, len(a)+1)
	for i := range cost {
		cost[i] = make([]int, len(b)+1)
		for j := range cost[i] {
			switch {
			case i == 0 || j == 0:
				cost[i][j] = i + j
			case a[i-1] == b[j-1]:
				cost[i][j] = cost[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				cost[i][j] = 1 + min(cost[i-2][j-2], cost[i-1][j], cost[i][j-1])
			default:
				cost[i][j] = 1 + min(cost[i-1][j-1], cost[i-1][j], cost[i][j-1])
			}
		}
	}
	return cost[len(a)][len(b)]
}
