package lease

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/loop"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/state"
)

const rosterEvery = 200 * time.Millisecond

// A Pool is one process's membership among the replicas of a role, which
// share out its units by themselves.
type Pool struct {
	state      *state.Bucket
	loops      *loop.Monitor
	log        *slog.Logger
	role, name string
	units      int

	seen    sightings
	leases  map[int]*Lease
	ended   chan int
	renewed atomic.Pointer[time.Time]
	// conflicted says that the last swap lost to another member's.
	conflicted bool
}

// The roles that have pools.
const (
	Ingest   = "ingest"   // its one unit is the inbox
	Dispatch = "dispatch" // its units are the partitions
)

// NewPool returns a membership that begins with [Pool.Run]. A name must be
// unique, or else that of a process that is known to be dead: its units are
// taken over at once.
func NewPool(shared *state.Bucket, loops *loop.Monitor, log *slog.Logger, role, name string, units int) *Pool {
	p := &Pool{
		state: shared, loops: loops, log: log, role: role, name: name, units: units,
		seen: sightings{}, leases: map[int]*Lease{}, ended: make(chan int, units),
	}
	p.renewed.Store(&time.Time{})
	return p
}

func rosterKey(role string) string { return "roster." + role }

// Ready returns nil while the pool's renewals are reaching the store.
func (p *Pool) Ready() error {
	if time.Since(*p.renewed.Load()) > 3*renewEvery {
		return errors.New("JetStream is not taking writes")
	}
	return nil
}

// Run calls serve for each unit that this member comes to own, with a context
// that ends if the lease is lost. When ctx ends, it asks them all to yield,
// waits for them and leaves the pool.
func (p *Pool) Run(ctx context.Context, serve func(context.Context, *Lease) error) {
	work, stop := context.WithoutCancel(ctx), ctx.Done()
	tick := time.NewTicker(rosterEvery)
	defer tick.Stop()
	renewing := p.loops.Add("renew the leases of " + p.role)
	defer renewing.Remove()
	for {
		leaving := ctx.Err() != nil
		if leaving {
			stop = nil
			for _, lease := range p.leases {
				lease.askToYield()
			}
		}
		err := p.step(work, leaving, serve)
		p.conflicted = jet.IsConflict(err)
		if p.conflicted {
			time.Sleep(5 * time.Millisecond)
			continue
		}
		renewing.Report(err)
		if leaving && len(p.leases) == 0 {
			return
		}
		select {
		case <-stop:
		case <-tick.C:
		case unit := <-p.ended:
			delete(p.leases, unit)
			for len(p.ended) > 0 {
				delete(p.leases, <-p.ended)
			}
		}
	}
}

// step reads the roster and, if there is cause, swaps in the next one and acts on it.
func (p *Pool) step(work context.Context, leaving bool, serve func(context.Context, *Lease) error) error {
	ctx, cancel := context.WithTimeout(work, 2*renewEvery)
	defer cancel()
	began := time.Now()
	r := roster{Members: map[string]member{}, Owners: make([]string, p.units)}
	read := p.state.Get
	if p.conflicted { // the nearest replica may stay behind for longer than a lease
		read = p.state.GetLatest
	}
	revision, err := read(ctx, rosterKey(p.role), &r)
	if err != nil {
		return err
	}
	_, present := r.Members[p.name]
	r.Members[p.name] = member{Beat: revision + 1, Leaving: leaving}
	evicted := r.evict(p.seen, p.name, time.Now())
	moved := r.balance(p.name, func(unit int) bool { return p.leases[unit] != nil })
	if leaving && len(p.leases) == 0 {
		r.remove(p.name)
	}
	surplus := len(r.unitsOf(p.name)) - r.share(p.name)
	p.shed(surplus)
	if present && !evicted && !moved && !leaving && began.Sub(*p.renewed.Load()) < renewEvery {
		return nil
	}

	if err := p.state.Swap(ctx, rosterKey(p.role), r, revision); err != nil {
		return err
	}
	p.renewed.Store(&began)
	for unit, owner := range r.Owners {
		switch lease := p.leases[unit]; {
		case lease != nil && owner == p.name:
			lease.extend(began.Add(Term))
		case lease != nil:
			lease.revoke()
		case owner == p.name:
			p.start(work, unit, began.Add(Term), serve)
		}
	}
	return nil
}

// shed sees to it that n units are on their way out.
func (p *Pool) shed(n int) {
	units := slices.Sorted(maps.Keys(p.leases))
	for _, unit := range units {
		if p.leases[unit].yielding {
			n--
		}
	}
	for _, unit := range slices.Backward(units) {
		if n > 0 && !p.leases[unit].yielding {
			p.leases[unit].askToYield()
			n--
		}
	}
}

func (p *Pool) start(work context.Context, unit int, until time.Time, serve func(context.Context, *Lease) error) {
	lease, ctx := New(work, unit, until)
	p.leases[unit] = lease
	go func() {
		if err := serve(ctx, lease); err != nil {
			p.log.Warn("gave up a unit of work; it will be taken up again", "role", p.role, "unit", unit, "error", err)
		}
		lease.expiry.Stop()
		lease.revoke()
		p.ended <- unit
	}()
}

// A Replica is a member of a role's pool.
type Replica struct {
	Role string `json:"role"`
	Name string `json:"name"`
	// Units are a dispatcher's partitions. For ingest, unit 0 is the inbox.
	Units []int `json:"units"`
}

// Replicas lists the ingest and dispatch processes. One that has died stays
// listed until another takes over.
func Replicas(ctx context.Context, shared *state.Bucket) ([]Replica, error) {
	var replicas []Replica
	for _, role := range []string{Ingest, Dispatch} {
		var r roster
		if _, err := shared.Get(ctx, rosterKey(role), &r); err != nil {
			return nil, fmt.Errorf("list replicas: %w", err)
		}
		for _, name := range slices.Sorted(maps.Keys(r.Members)) {
			replicas = append(replicas, Replica{role, name, r.unitsOf(name)})
		}
	}
	return replicas, nil
}
