// Package share divides a resource fairly: among namespaces, within each among
// its flows, and within each of those among its accounts.
//
// A [Ledger] says who may take more of something that is held, such as run
// slots or bytes. [Turns] says who of those that wait is served next. Neither
// does I/O or locks, so their user must keep calls apart.
package share

import "cmp"

// A Key names a holder. An empty Flow or Account says that the resource is not
// divided at that level.
type Key struct {
	Namespace string `json:"namespace"`
	Flow      string `json:"flow,omitempty"`
	Account   string `json:"account,omitempty"`
}

// greed is how many times as much as it leaves free a holder may take. It
// applies at each level, to the room that the level above still has.
const greed = 4

// Parts of the capacity, each as its divisor.
const (
	// reservePart is kept from all but newcomers.
	reservePart = 8
	// A newcomer holds less than newcomerPart.
	newcomerPart = 256
	// A new account must leave accountFloorPart free, and a new flow
	// flowFloorPart. So no number of accounts shuts out a flow, and no number
	// of flows a namespace.
	accountFloorPart, flowFloorPart = 4, 16
)

// A Ledger counts what each holder has of one resource.
//
// Nothing is ever taken back, so the rule looks ahead: the more a holder has and
// the less is free, the sooner it must stop. Alone, a namespace can take 70% of
// the capacity, a flow 56% and an account 45%. Whatever others hold, a newcomer
// finds a little room until the resource is spent.
type Ledger struct {
	capacity int64
	all      holding
}

// A holding is what a holder has, and what the holders within it have, by name.
type holding struct {
	held   int64
	within map[string]*holding
}

// nothing is the holding of one who has none. It never changes.
var nothing holding

func (h *holding) of(name string) *holding { return cmp.Or(h.within[name], &nothing) }

// add counts an amount in h, and in each level below it.
func (h *holding) add(levels []level, amount int64) {
	h.held += amount
	if len(levels) == 0 {
		return
	}
	name := levels[0].name
	next := h.within[name]
	if next == nil {
		if h.within == nil {
			h.within = map[string]*holding{}
		}
		next = &holding{}
		h.within[name] = next
	}
	next.add(levels[1:], amount)
	if next.held == 0 && len(next.within) == 0 {
		delete(h.within, name)
	}
}

// A level is a namespace, a flow or an account.
type level struct {
	name string
	// floorPart is what a newcomer at this level must leave free, or 0.
	floorPart int64
}

// levels appends those of k, from its namespace down. An account with no flow
// stands among the flows, under a name that no flow has.
func (k Key) levels(to []level) []level {
	to = append(to, level{name: k.Namespace})
	switch {
	case k.Flow != "" && k.Account != "":
		return append(to, level{k.Flow, flowFloorPart}, level{k.Account, accountFloorPart})
	case k.Flow != "":
		return append(to, level{k.Flow, flowFloorPart})
	case k.Account != "":
		return append(to, level{" " + k.Account, accountFloorPart})
	}
	return to
}

// NewLedger returns a Ledger in which nothing is held.
func NewLedger(capacity int64) *Ledger { return &Ledger{capacity: capacity} }

// part rounds up to one, unless that would be half of the capacity or all of it.
func (l *Ledger) part(divisor int64) int64 {
	if divisor == 0 {
		return 0
	}
	return max(l.capacity/divisor, min(l.capacity/3, 1))
}

// Add notes that key has taken an amount, or given it back if it is negative.
// It never refuses: ask [Ledger.Admits] first where there is a choice.
func (l *Ledger) Add(key Key, amount int64) {
	if amount != 0 {
		l.all.add(key.levels(make([]level, 0, 3)), amount)
	}
}

// Admits reports whether key may take more. The amount does not matter, so
// that a large one is never starved; the total can pass the capacity by one.
func (l *Ledger) Admits(key Key) bool {
	free := l.capacity - l.all.held
	room := float64(free - l.part(reservePart))
	holder := &l.all
	for _, at := range key.levels(make([]level, 0, 3)) {
		holder = holder.of(at.name)
		if holder.held < max(l.capacity/newcomerPart, 1) && free > l.part(at.floorPart) {
			return true
		}
		// Taking x more must keep held+x within greed*(room-x).
		room = (greed*room - float64(holder.held)) / (greed + 1)
	}
	return room > 0
}

// AdmitsAny reports whether a flow may take more, or some account of it might.
func (l *Ledger) AdmitsAny(flow Key) bool {
	return l.capacity-l.all.held > l.part(accountFloorPart) || l.Admits(flow)
}

// Held returns what a namespace, a flow or an account has.
func (l *Ledger) Held(key Key) int64 {
	holder := &l.all
	for _, at := range key.levels(make([]level, 0, 3)) {
		holder = holder.of(at.name)
	}
	return holder.held
}

// Total returns what all holders have.
func (l *Ledger) Total() int64 { return l.all.held }

// Capacity returns the size of the resource.
func (l *Ledger) Capacity() int64 { return l.capacity }

// SetCapacity changes the size of the resource.
func (l *Ledger) SetCapacity(capacity int64) { l.capacity = capacity }
