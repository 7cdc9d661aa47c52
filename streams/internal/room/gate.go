package room

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/loop"
	"github.com/sluice/sluice/internal/share"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/state"
)

// slowBy delays the answer to an owner that is near its share of memory. It is
// well within what a vendor waits for.
const slowBy = 250 * time.Millisecond

// A Gate is one process's knowledge of the [Directive]. It is safe for concurrent use.
type Gate struct {
	state     *state.Bucket
	loops     *loop.Monitor
	directive atomic.Pointer[Directive]
	verdict   atomic.Pointer[Verdict]
}

// NewGate returns a Gate that is open to all until it runs.
func NewGate(shared *state.Bucket, loops *loop.Monitor) *Gate {
	g := &Gate{state: shared, loops: loops}
	g.obey(Directive{})
	return g
}

func (g *Gate) obey(d Directive) {
	g.directive.Store(&d)
	g.verdict.Store(NewVerdict(d.Scarce...))
}

// Run keeps g informed until ctx ends.
func (g *Gate) Run(ctx context.Context) {
	var seen uint64
	g.loops.Every(ctx, state.PollEvery, "read the janitor's decisions", func(ctx context.Context) error {
		var d Directive
		revision, err := g.state.Get(ctx, DirectiveKey, &d)
		if err == nil && revision > seen {
			seen = revision
			g.obey(d)
		}
		return err
	})
}

// Directive returns the latest. The caller must not change it.
func (g *Gate) Directive() *Directive { return g.directive.Load() }

// Cut returns the sequence before which the janitor wants to remove the events.
func (g *Gate) Cut() uint64 { return g.Directive().Cut }

// Refused returns the owners that have filled their share, as in [Verdict].
func (g *Gate) Refused() []share.Key { return g.verdict.Load().Refused }

// Admits reports whether an owner may store more.
func (g *Gate) Admits(owner share.Key) bool { return g.verdict.Load().Admits(owner) }

// An Admission is the [intake.Room] of a Gate, which judges an event by the
// flows that it is routed to.
type Admission struct {
	gate   *Gate
	routes pipeline.RouteResolver
}

// Admission returns g as the intake asks it.
func (g *Gate) Admission(routes pipeline.RouteResolver) Admission { return Admission{g, routes} }

// Admit implements [intake.Room]. It routes events only while somebody in their
// namespace is short of room.
func (a Admission) Admit(ctx context.Context, events []pipeline.QueueEnvelope) bool {
	verdict, slow := a.gate.verdict.Load(), false
	for i := range events {
		e := &events[i]
		if !verdict.watches(e.Namespace) {
			continue
		}
		flows, err := pipeline.FlowsFor(a.routes, e)
		if err != nil {
			flows = []string{""} // it waits, dies or ends with no flow
		}
		for _, flow := range flows {
			owner := share.Key{Namespace: e.Namespace, Flow: flow, Account: e.Account}
			if !verdict.Admits(owner) {
				return false
			}
			slow = slow || verdict.slows(owner)
		}
	}
	if slow {
		concur.Sleep(ctx, slowBy)
	}
	return true
}
