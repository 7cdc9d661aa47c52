// Package room divides the store's space and the dispatchers' memory by the
// fair share. Partitions report what they hold, the janitor adds that up in a
// directive, and each process's gate admits or refuses events by it.
package room

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/sluice/sluice/internal/share"
)

// ItemOverhead is what a WorkItem or a dead letter counts for in the store,
// beyond its bytes.
const ItemOverhead = 512

// Usage is a partition's report to the janitor.
type Usage struct {
	// Floor says that the partition needs no event before this sequence. It
	// answers the directives of one Epoch, and counts in no other.
	Floor uint64 `json:"floor"`
	Epoch string `json:"epoch"`
	// Store is what its unfinished work takes there.
	Store []Holding `json:"store,omitempty"`
	// Memory is what that takes in its dispatcher.
	Memory Resource `json:"memory"`
}

// UsageKey is where a partition's [Usage] is in the shared state.
func UsageKey(partition int) string { return "usage." + strconv.Itoa(partition) }

// A Holding is the bytes that one owner has of a resource.
type Holding struct {
	share.Key
	Bytes int64 `json:"bytes"`
}

const (
	// An owner with less than this part of a tally is not listed by name. That is
	// below what the fair share lets any newcomer have.
	listedPart = 512
	// others stands for all the accounts of a flow that are not listed.
	others = "*"
)

// A Tally counts bytes by owner.
type Tally map[share.Key]int64

// Add counts bytes, or takes them off if they are negative.
func (t Tally) Add(owner share.Key, bytes int64) {
	if sum := t[owner] + bytes; sum != 0 {
		t[owner] = sum
	} else {
		delete(t, owner)
	}
}

// AddAll counts a list.
func (t Tally) AddAll(holdings []Holding) {
	for _, h := range holdings {
		t.Add(h.Key, h.Bytes)
	}
}

// Total returns the sum over all owners.
func (t Tally) Total() (total int64) {
	for _, bytes := range t {
		total += bytes
	}
	return total
}

// List returns the tally in order, and in a bounded size however many owners
// there are: small accounts count together in their flow, and small flows in no
// namespace.
func (t Tally) List() []Holding {
	least := t.Total() / listedPart
	byFlow := t.merge(least, func(k share.Key) share.Key {
		return share.Key{Namespace: k.Namespace, Flow: k.Flow, Account: others}
	})
	var list []Holding
	for owner, bytes := range byFlow.merge(least, func(share.Key) share.Key { return share.Key{Account: others} }) {
		list = append(list, Holding{owner, bytes})
	}
	slices.SortFunc(list, func(a, b Holding) int { return compareKeys(a.Key, b.Key) })
	return list
}

func (t Tally) merge(least int64, into func(share.Key) share.Key) Tally {
	merged := Tally{}
	for owner, bytes := range t {
		if bytes < least {
			owner = into(owner)
		}
		merged[owner] += bytes
	}
	return merged
}

func compareKeys(a, b share.Key) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Flow, b.Flow), cmp.Compare(a.Account, b.Account))
}
