package room

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/sluice/sluice/internal/loop"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/state"
)

// DirectiveKey is where the [Directive] is in the shared state.
const DirectiveKey = "janitor"

// A Directive is the janitor's word to all roles.
type Directive struct {
	// Cut asks the partitions to let go of the events before it.
	Cut uint64 `json:"cut"`
	// Full lists the namespaces that have filled their share.
	Full []string `json:"full"`
}

// A Gate is one process's knowledge of the [Directive]. It is safe for concurrent use.
type Gate struct {
	state  *state.Bucket
	loops  *loop.Monitor
	latest atomic.Pointer[Directive]
}

// NewGate returns a Gate that is open to all until it runs.
func NewGate(shared *state.Bucket, loops *loop.Monitor) *Gate {
	g := &Gate{state: shared, loops: loops}
	g.latest.Store(&Directive{})
	return g
}

// Run keeps g informed until ctx ends.
func (g *Gate) Run(ctx context.Context) {
	var seen uint64
	g.loops.Every(ctx, state.PollEvery, "read the janitor's decisions", func(ctx context.Context) error {
		var d Directive
		revision, err := g.state.Get(ctx, DirectiveKey, &d)
		if err == nil && revision > seen {
			seen = revision
			g.latest.Store(&d)
		}
		return err
	})
}

// Cut returns the sequence before which the janitor wants to remove the events.
func (g *Gate) Cut() uint64 { return g.latest.Load().Cut }

// FullNamespaces returns the namespaces whose input is being refused.
func (g *Gate) FullNamespaces() []string { return g.latest.Load().Full }

// Admits reports whether there is room for an event.
func (g *Gate) Admits(e *pipeline.QueueEnvelope) bool {
	return !slices.Contains(g.FullNamespaces(), e.Namespace)
}
