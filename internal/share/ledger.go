// Package share divides a resource fairly: among namespaces, within each among
// its flows, and within each of those among its accounts.
//
// A [Ledger] says who may take more of something that is held, such as run
// slots or bytes. [Turns] says who of those that wait is served next. Neither
// does I/O or locks, so their user must keep calls apart.
package share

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
	// While less than plentyPart is taken, nobody can be at a bound.
	plentyPart = 4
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
	capacity, total int64
	held            map[Key]int64 // by namespace, by flow and by account
}

// NewLedger returns a Ledger in which nothing is held.
func NewLedger(capacity int64) *Ledger {
	return &Ledger{capacity: capacity, held: map[Key]int64{}}
}

// part rounds up to one, unless that would be half of the capacity or all of it.
func (l *Ledger) part(divisor int64) int64 { return max(l.capacity/divisor, min(l.capacity/3, 1)) }

// A level is a holder, or the flow or namespace that it belongs to.
type level struct {
	key Key
	// floor is what a newcomer at this level must leave free.
	floor int64
}

// levels returns those of key, from its namespace down.
func (l *Ledger) levels(key Key) (levels [3]level, n int) {
	levels[0], n = level{key: Key{Namespace: key.Namespace}}, 1
	if key.Flow != "" {
		levels[n] = level{Key{Namespace: key.Namespace, Flow: key.Flow}, l.part(flowFloorPart)}
		n++
	}
	if key.Account != "" {
		levels[n] = level{key, l.part(accountFloorPart)}
		n++
	}
	return levels, n
}

// Add notes that key has taken an amount, or given it back if it is negative.
// It never refuses: ask [Ledger.Admits] first where there is a choice.
func (l *Ledger) Add(key Key, amount int64) {
	l.total += amount
	levels, n := l.levels(key)
	for _, at := range levels[:n] {
		l.held[at.key] += amount
		if amount <= 0 && l.held[at.key] == 0 {
			delete(l.held, at.key)
		}
	}
}

// Admits reports whether key may take more. The amount does not matter, so
// that a large one is never starved; the total can pass the capacity by one.
func (l *Ledger) Admits(key Key) bool {
	if l.total < l.capacity/plentyPart {
		return true
	}
	free := l.capacity - l.total
	room := float64(free - l.part(reservePart))
	levels, n := l.levels(key)
	for _, at := range levels[:n] {
		held := l.held[at.key]
		if held < max(l.capacity/newcomerPart, 1) && free > at.floor {
			return true
		}
		// Taking x more must keep held+x within greed*(room-x).
		room = (greed*room - float64(held)) / (greed + 1)
	}
	return room > 0
}

// AdmitsAny reports whether a flow may take more, or some account of it might.
func (l *Ledger) AdmitsAny(flow Key) bool {
	return l.capacity-l.total > l.part(accountFloorPart) || l.Admits(flow)
}

// SetCapacity changes the size of the resource.
func (l *Ledger) SetCapacity(capacity int64) { l.capacity = capacity }

// Held returns what a namespace, a flow or an account has.
func (l *Ledger) Held(key Key) int64 { return l.held[key] }

// Total returns what all holders have.
func (l *Ledger) Total() int64 { return l.total }

// Capacity returns the size of the resource.
func (l *Ledger) Capacity() int64 { return l.capacity }
