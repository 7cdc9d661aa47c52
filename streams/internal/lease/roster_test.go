package lease

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestRosterSettlesOnEvenShares(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := roster{Members: map[string]member{}, Owners: make([]string, rapid.IntRange(1, 30).Draw(t, "units"))}
		names := rapid.SampledFrom([]string{"a", "b", "c", "d", "e", "f", "g"})
		idle := func(int) bool { return false }
		for _, name := range rapid.SliceOf(names).Draw(t, "comings and goings") {
			if _, present := r.Members[name]; present {
				r.remove(name)
			} else {
				r.Members[name] = member{}
				r.balance(name, idle)
			}
		}
		for round, moved := 0, true; moved; round++ {
			moved = false
			if round > 3 {
				t.Fatalf("still moving: %v", r.Owners)
			}
			for name := range r.Members {
				moved = r.balance(name, idle) || moved
			}
		}
		for name := range r.Members {
			if least, got := len(
				r.Owners,
			)/len(
				r.Members,
			), len(
				r.unitsOf(name),
			); got < least || got > least+1 ||
				len(r.unitsOf("")) > 0 {
				t.Fatalf("uneven: %q", r.Owners)
			}
		}
	})
}

func TestOnlyASilentMemberIsEvicted(t *testing.T) {
	r := roster{
		Members: map[string]member{"self": {}, "silent": {}, "beating": {}},
		Owners:  []string{"self", "silent", "beating"},
	}
	seen, began := sightings{}, time.Now()
	for elapsed := time.Duration(0); !r.evict(seen, "self", began.Add(elapsed)); elapsed += time.Second {
		r.Members["beating"] = member{Beat: uint64(elapsed) + 1}
		if elapsed > EvictAfter {
			t.Fatal("nobody was evicted")
		}
		if elapsed <= Term && r.Owners[1] == "" {
			t.Fatal("evicted within its lease")
		}
	}
	if got := fmt.Sprintf("%q", r.Owners); got != `["self" "" "beating"]` {
		t.Errorf("got %s", got)
	}
}

func TestALapsedLeaseIsNotRevived(t *testing.T) {
	lease, ctx := New(t.Context(), 0, time.Now())
	lease.extend(time.Now().Add(time.Hour))
	<-ctx.Done()
	if lease.Check() == nil {
		t.Error("it holds")
	}
}
