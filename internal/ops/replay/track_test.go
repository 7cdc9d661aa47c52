package replay

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// TestAFlowEndsOnItsNewestEventWhateverIsSelectedArrivesOrStops plays one object
// as the sender does, with live events between a decision and its write.
func TestAFlowEndsOnItsNewestEventWhateverIsSelectedArrivesOrStops(t *testing.T) {
	var held, mended int
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 0))
		var (
			flow     track
			taken    []uint64 // the arrivals, in the order in which the flow gets them
			selected []uint64
			sequence uint64
		)
		store := func(replayOf uint64) {
			sequence++
			s := sighting{sequence: sequence, arrival: sequence, certain: true}
			if replayOf != 0 {
				s.arrival, s.overwrites = replayOf, true
			}
			s.planned = slices.Contains(selected, s.arrival)
			flow.see(s)
			taken = append(taken, s.arrival)
		}
		live := func() {
			if random.IntN(6) == 0 {
				store(0)
			}
		}
		for range 1 + random.IntN(6) {
			if random.IntN(3) > 0 {
				selected = append(selected, sequence+1)
			}
			store(0)
		}

		for _, arrival := range selected[:random.IntN(len(selected)+1)] {
			live()
			replaced := slices.ContainsFunc(taken, func(later uint64) bool {
				return later > arrival && !slices.Contains(selected, later)
			})
			if got := flow.judge(arrival, 0); (got == superseded) != replaced || got == uncertain {
				t.Fatalf("seed %d: of %v with %v selected, %d got verdict %d", seed, taken, selected, arrival, got)
			}
			if replaced {
				held++
				continue
			}
			live()
			store(arrival)
		}
		for flow.behind != 0 {
			newest := flow.newest
			live()
			store(newest)
			mended++
		}
		if taken[len(taken)-1] != slices.Max(taken) {
			t.Fatalf("seed %d: the flow got %v", seed, taken)
		}
	}
	if held == 0 || mended == 0 {
		t.Errorf("%d were held back and %d mended, so a part went untested", held, mended)
	}
}

func TestOnlyAnEventThatWasSeenSupersedes(t *testing.T) {
	for name, c := range map[string]struct {
		flow      track
		knownFrom uint64
		want      verdict
	}{
		"nothing later":                   {track{took: 5}, 0, safe},
		"trimmed up to the event":         {track{}, 6, safe},
		"trimmed past it":                 {track{}, 7, uncertain},
		"trimmed, but a later one stayed": {track{took: 9}, 7, superseded},
		"a later one may have been taken": {track{mayHaveTaken: 9}, 0, uncertain},
	} {
		if got := c.flow.judge(5, c.knownFrom); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
