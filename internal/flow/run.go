package flow

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/internal/pack/formula"
	"github.com/sluice/sluice/pipeline"
)

// A run is one attempt at a flow, and the scope of its formulas.
type run struct {
	inv    *pipeline.Invocation
	values formula.Vars
	// done holds what earlier attempts finished, and the items that this one
	// has. Its whole steps are added only on failure, which keeps success cheap.
	done progress
}

// Lookup implements [formula.Scope].
func (r *run) Lookup(name string) formula.Value {
	switch name {
	case "payload", "event":
		return r.inv.Event().Lookup(name)
	case "record":
		return formula.JSON(r.inv.Record)
	case "payloads":
		if r.values[name].IsNull() {
			payloads := make([]formula.Value, len(r.inv.Events))
			for i := range r.inv.Events {
				payloads[i] = formula.JSON(r.inv.Events[i].Payload)
			}
			r.define(name, formula.List(payloads...))
		}
	}
	return r.values[name]
}

func (r *run) define(name string, v formula.Value) {
	if r.values == nil {
		r.values = formula.Vars{}
	}
	r.values[name] = v
}

func (r *run) steps(ctx context.Context, steps []*step) (pipeline.Progress, error) {
	results := make([]result, 0, 8) // room for most flows, without an allocation
	for _, s := range steps {
		got, err := r.step(ctx, s)
		switch {
		case errors.Is(err, errStop):
			return nil, nil
		case err != nil:
			for i, finished := range results {
				r.done.finishStep(steps[i], finished)
			}
			r.done.trim(steps)
			return r.done.encode(), fmt.Errorf("%s: %w", s.label, err)
		case s.feeds:
			r.define(s.name, got.value)
		}
		results = append(results, got)
	}
	return nil, nil
}

func (r *run) step(ctx context.Context, s *step) (result, error) {
	if earlier, ok := r.done[s.id]; ok {
		return earlier, nil
	}
	if s.each != nil {
		return r.loop(ctx, s)
	}
	value, err := r.once(ctx, s, s.key)
	if err != nil || s.name == "" { // No formula can ever read it.
		return result{}, err
	}
	return result{value, whole}, nil
}

// once does a step's action if its condition holds. A skipped one gives null.
func (r *run) once(ctx context.Context, s *step, key string) (formula.Value, error) {
	if err := ctx.Err(); err != nil {
		return formula.Value{}, err
	}
	if s.when != nil {
		switch holds, err := s.when.Bool(r); {
		case err != nil:
			return formula.Value{}, pipeline.GiveUp(fmt.Errorf("when: %w", err))
		case !holds:
			return formula.Value{}, nil
		}
	}
	if !s.pure && concur.Closed(r.inv.Stop) {
		return formula.Value{}, callout.ErrStopped
	}
	return s.do(ctx, r, key)
}
