// Package flow runs the flows that packs write as steps.
package flow

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
)

// Deps is what steps act through. One that no step of the pack needs may be nil.
type Deps struct {
	Callout   *callout.Engine
	Secrets   Secrets
	Databases Databases
	Publisher Publisher
	Logger    *slog.Logger
}

// Secrets finds the secrets that packs name.
type Secrets interface {
	Secret(name string) (string, error)
}

// A Set is one pack's compiled flows, less the external ones. It is a
// [pipeline.FlowInvoker], and needs no closing.
type Set struct {
	flows map[string][]*step
}

// Compile compiles the flows of a checked pack.
func Compile(p *pack.Pack, deps Deps) (*Set, error) {
	set := &Set{flows: make(map[string][]*step, len(p.Flows))}
	for name, flow := range p.Flows {
		if flow.External {
			continue
		}
		steps, err := compileSteps(p, name, deps)
		if err != nil {
			return nil, fmt.Errorf("flow %s: %w", name, err)
		}
		set.flows[name] = steps
	}
	return set, nil
}

// Invoke implements [pipeline.FlowInvoker].
func (s *Set) Invoke(ctx context.Context, inv *pipeline.Invocation) (pipeline.Progress, error) {
	steps, ok := s.flows[inv.Flow]
	if !ok {
		// Roles switch to a new pack at slightly different times.
		return nil, &pipeline.WaitError{Reason: "the flowrunner's pack has no steps for flow " + inv.Flow, Shared: true}
	}
	earlier, err := decodeProgress(inv.Progress)
	if err != nil {
		return nil, pipeline.GiveUp(err)
	}
	if err := earlier.resume(steps); err != nil {
		return nil, pipeline.GiveUp(err)
	}
	r := &run{inv: inv, done: earlier}
	return r.steps(ctx, steps)
}
