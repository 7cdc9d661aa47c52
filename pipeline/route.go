package pipeline

import (
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/pack/formula"
)

// A RouteResolver knows the installed packs' routes.
type RouteResolver interface {
	// Resolve returns the routes that match eventKind, first match first, or
	// [ErrRouteNotDeclared]. The caller must not change them.
	Resolve(namespace, eventKind string) ([]Route, error)
}

// A Route is a flow, and the further flows that the same events fan out to.
type Route struct {
	Target
	Also []Target
}

// branch returns the further flow of that name, or nil.
func (r *Route) branch(flow string) *Target {
	for i := 0; r != nil && i < len(r.Also); i++ {
		if r.Also[i].Flow == flow {
			return &r.Also[i]
		}
	}
	return nil
}

// A Target is a flow, and how events are fed to it.
type Target struct {
	Flow string
	// When is nil if every event passes.
	When      *formula.Formula
	Unordered bool
	Coalesce  time.Duration
	Retry     RetryPolicy
}

// A FlowCatalog knows the installed packs' flows.
type FlowCatalog interface {
	// Flow returns the zero value for a flow that is not installed.
	Flow(namespace, name string) FlowSpec
}

// A FlowSpec is what the Worker must know of a flow to schedule it.
type FlowSpec struct {
	// ReadAhead is how many of an account's runs may wait for their records at
	// once, which bounds a batch. It is 0 if the flow reads no record.
	ReadAhead int
	// RecordOptional lets the flow run when its record is absent.
	RecordOptional bool
	// Concurrency caps the flow's runs in one Worker. Zero is the default.
	Concurrency int
}

func (t *Target) accepts(e *QueueEnvelope) (bool, error) {
	if t.When == nil {
		return true, nil
	}
	ok, err := t.When.Bool(e)
	if err != nil {
		return false, GiveUp(fmt.Errorf("route to %s: when: %w", t.Flow, err))
	}
	return ok, nil
}

var errFiltered = fmt.Errorf("%w: each matching route's `when` is false", ErrRouteNotDeclared)

// routeFor returns the first route that takes e. If a filter fails, it returns
// that filter's route with the error.
func routeFor(routes RouteResolver, e *QueueEnvelope) (*Route, error) {
	if e.Unmapped {
		return nil, fmt.Errorf("%w: no envelope rule matches", ErrRouteNotDeclared)
	}
	candidates, err := routes.Resolve(e.Namespace, e.EventKind)
	if err != nil {
		return nil, err
	}
	for i := range candidates {
		if ok, err := candidates[i].accepts(e); ok || err != nil {
			return &candidates[i], err
		}
	}
	return nil, errFiltered
}

// FlowsFor returns the flows that e would run through, its route's own first,
// or why it would run through none.
func FlowsFor(routes RouteResolver, e *QueueEnvelope) (flows []string, err error) {
	route, err := routeFor(routes, e)
	if err != nil {
		return nil, err
	}
	for _, item := range appendItems(nil, Event{}, e, route) {
		class := item.Class.Value()
		if _, err := targetFor(routes, e, class.Branch); err != nil {
			return nil, err
		}
		flows = append(flows, class.Flow)
	}
	return flows, nil
}

// targetFor is like routeFor, for one branch.
func targetFor(routes RouteResolver, e *QueueEnvelope, branch string) (*Target, error) {
	route, err := routeFor(routes, e)
	if route == nil {
		return nil, err
	}
	if branch == "" {
		return &route.Target, err
	}
	if target := route.branch(branch); target != nil {
		if ok, err := target.accepts(e); ok || err != nil {
			return target, err
		}
	}
	return nil, fmt.Errorf("%w: the route no longer fans out to %s", ErrRouteNotDeclared, branch)
}

func isUnrouted(err error) bool { return errors.Is(err, ErrRouteNotDeclared) }
