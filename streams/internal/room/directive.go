package room

import (
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/share"
)

// DirectiveKey is where the [Directive] is in the shared state.
const DirectiveKey = "janitor"

// A Directive is the janitor's word to all roles.
type Directive struct {
	// Cut asks the partitions to let go of the events before it. Epoch changes
	// whenever what they have answered so far may no longer hold.
	Cut   uint64 `json:"cut"`
	Epoch string `json:"epoch"`
	// Scarce has the resources of which somebody has their share, or nearly.
	Scarce []Resource `json:"scarce,omitempty"`
}

// A Resource is the store's room, or one dispatcher's memory.
type Resource struct {
	Name     string    `json:"name"`
	Capacity int64     `json:"capacity"`
	Held     []Holding `json:"held,omitempty"`
}

const (
	storeName = "store"
	// A resource that is scarce counts as this many percent smaller, so that an
	// owner at its bound is not refused and admitted by turns.
	marginPercent = 5
	// An owner is slowed if it would be refused with this part more of memory.
	slowPart = 4
)

// Scarce adds up the partitions' reports and the dead letters, and returns what
// the directive after last must say of them. storeRoom is for both together.
func Scarce(last Directive, storeRoom int64, usages []Usage, dead Tally) []Resource {
	capacities := map[string]int64{storeName: storeRoom}
	tallies := map[string]Tally{storeName: {}}
	maps.Copy(tallies[storeName], dead)
	for _, u := range usages {
		tallies[storeName].AddAll(u.Store)
		name := u.Memory.Name
		if tallies[name] == nil {
			capacities[name], tallies[name] = u.Memory.Capacity, Tally{}
		}
		tallies[name].AddAll(u.Memory.Held)
	}
	for _, r := range last.Scarce {
		capacities[r.Name] -= capacities[r.Name] * marginPercent / 100
	}
	var scarce []Resource
	for _, name := range slices.Sorted(maps.Keys(tallies)) {
		r := Resource{Name: name, Capacity: capacities[name], Held: tallies[name].List()}
		if v := NewVerdict(r); len(v.watched) > 0 || len(v.Closed(nil)) > 0 {
			scarce = append(scarce, r)
		}
	}
	return scarce
}

// ledger holds what r lists, each holding as count says.
func (r Resource) ledger(count func(Holding) int64) *share.Ledger {
	ledger := share.NewLedger(r.Capacity)
	for _, h := range r.Held {
		ledger.Add(h.Key, count(h))
	}
	return ledger
}

func inFull(h Holding) int64 { return h.Bytes }

// charged is what a holding counts for against other owners. A refusal takes
// hold a second or two late, and what a fast sender stores meanwhile must not
// shut out the rest. So in the store, which can take the excess, it counts for
// a little more than the most that its owner may have, and no more.
func (r Resource) charged(h Holding) int64 {
	switch {
	case r.Name != storeName || h.Account == others:
		return h.Bytes
	case h.Account != "":
		return min(h.Bytes, r.Capacity/2)
	case h.Flow != "":
		return min(h.Bytes, r.Capacity/5*3)
	}
	return min(h.Bytes, r.Capacity/4*3)
}
