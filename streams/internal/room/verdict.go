package room

import (
	"slices"

	"github.com/sluice/sluice/internal/share"
)

// A Verdict says who may store more, by some scarce resources. It never changes.
type Verdict struct {
	// Refused lists the owners that have filled their share. One with no account
	// is a whole flow, and one with no flow either is a whole namespace.
	Refused []share.Key

	scarce  []Resource
	ledgers []*share.Ledger
	// slowed says of each owner that is listed in memory whether it is near its share.
	slowed map[share.Key]bool
	// watched has the namespaces in which anybody is refused or slowed. With ""
	// in it, that may be so in any.
	watched map[string]bool
}

// newcomer is an account that holds nothing.
const newcomer = "\x00"

// NewVerdict works out who is refused and who is slowed.
func NewVerdict(scarce ...Resource) *Verdict {
	v := &Verdict{scarce: scarce, slowed: map[share.Key]bool{}, watched: map[string]bool{}}
	for _, r := range scarce {
		v.judge(r)
	}
	slices.SortFunc(v.Refused, compareKeys)
	v.Refused = slices.Compact(v.Refused)
	return v
}

func (v *Verdict) judge(r Resource) {
	ledger := r.ledger(r.charged)
	v.ledgers = append(v.ledgers, ledger)
	for _, h := range r.Held {
		asking, refused := h.Key, h.Key
		if h.Account == others {
			asking.Account, refused.Account = newcomer, ""
		}
		if !ledger.Admits(asking) {
			v.watched[h.Namespace] = true
			if h.Namespace != "" {
				v.Refused = append(v.Refused, refused)
			}
		}
		if r.Name != storeName {
			ledger.Add(h.Key, h.Bytes/slowPart)
			near := !ledger.Admits(asking)
			ledger.Add(h.Key, -h.Bytes/slowPart)
			v.slowed[h.Key] = v.slowed[h.Key] || near
			if near {
				v.watched[h.Namespace] = true
			}
		}
	}
	if len(r.Held) > 0 && !ledger.Admits(share.Key{Namespace: newcomer}) {
		v.watched[""] = true
	}
}

func (v *Verdict) watches(namespace string) bool { return v.watched[namespace] || v.watched[""] }

// Admits reports whether an owner may store more.
func (v *Verdict) Admits(owner share.Key) bool {
	refuses := func(ledger *share.Ledger) bool { return !ledger.Admits(owner) }
	return !v.watches(owner.Namespace) || !slices.ContainsFunc(v.ledgers, refuses)
}

// Closed returns the namespaces that have filled their share as a whole: of
// those that hold much, and of some more. It counts all that they hold, since it
// is for senders that cannot be refused one account at a time.
func (v *Verdict) Closed(more []string) (closed []string) {
	for _, r := range v.scarce {
		ledger, namespaces := r.ledger(inFull), slices.Clone(more)
		for _, h := range r.Held {
			namespaces = append(namespaces, h.Namespace)
		}
		admitted := func(namespace string) bool { return ledger.Admits(share.Key{Namespace: namespace}) }
		closed = append(closed, slices.DeleteFunc(namespaces, admitted)...)
	}
	slices.Sort(closed)
	return slices.Compact(closed)
}

func (v *Verdict) slows(owner share.Key) bool {
	if near, listed := v.slowed[owner]; listed {
		return near
	}
	owner.Account = others
	return v.slowed[owner]
}
