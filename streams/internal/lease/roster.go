package lease

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// A roster says who is alive in a pool, and who owns each of its units. It is
// one value, so a compare-and-swap renews and reassigns in one step.
type roster struct {
	Members map[string]member `json:"members"`
	// Owners holds a member's name, or "", for each unit.
	Owners []string `json:"owners"`
}

type member struct {
	// Beat changes with each renewal. There are no times here, since the
	// members' clocks may differ.
	Beat    uint64 `json:"beat"`
	Leaving bool   `json:"leaving,omitempty"`
}

// sightings holds when each member was first seen at its present beat.
type sightings map[string]sighting

type sighting struct {
	beat uint64
	at   time.Time
}

// evict removes the members that have been silent for so long that their
// leases must have run out, and reports whether there were any.
func (r *roster) evict(seen sightings, self string, now time.Time) (evicted bool) {
	maps.DeleteFunc(seen, func(name string, s sighting) bool {
		m, ok := r.Members[name]
		return !ok || m.Beat != s.beat
	})
	for name, m := range r.Members {
		if s, ok := seen[name]; !ok {
			seen[name] = sighting{m.Beat, now}
		} else if name != self && now.Sub(s.at) > EvictAfter {
			r.remove(name)
			evicted = true
		}
	}
	return evicted
}

func (r *roster) remove(name string) {
	delete(r.Members, name)
	for _, unit := range r.unitsOf(name) {
		r.Owners[unit] = ""
	}
}

func (r *roster) unitsOf(name string) (units []int) {
	for unit, owner := range r.Owners {
		if owner == name {
			units = append(units, unit)
		}
	}
	return units
}

// share returns how many units a member should own. Any remainder goes to
// those that own the most already, so that few units move.
func (r *roster) share(name string) int {
	var staying []string
	for other, m := range r.Members {
		if !m.Leaving {
			staying = append(staying, other)
		}
	}
	slices.SortFunc(staying, func(a, b string) int {
		return cmp.Or(len(r.unitsOf(b))-len(r.unitsOf(a)), cmp.Compare(a, b))
	})
	rank := slices.Index(staying, name)
	if rank < 0 {
		return 0
	}
	return (len(r.Owners) + len(staying) - 1 - rank) / len(staying)
}

// balance moves a member toward its share. It takes free units, and frees
// those of its surplus that it has stopped serving.
func (r *roster) balance(name string, serving func(unit int) bool) (changed bool) {
	surplus := len(r.unitsOf(name)) - r.share(name)
	for unit, owner := range r.Owners {
		switch {
		case surplus < 0 && owner == "":
			r.Owners[unit], surplus, changed = name, surplus+1, true
		case surplus > 0 && owner == name && !serving(unit):
			r.Owners[unit], surplus, changed = "", surplus-1, true
		}
	}
	return changed
}
