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

// The bounds of one loop.
const (
	maxItems       = 10_000
	maxLoopResults = 32 << 20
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
	for i, s := range steps {
		result, err := r.step(ctx, s)
		switch {
		case errors.Is(err, errStop):
			return nil, nil
		case err != nil:
			for _, finished := range steps[:i] {
				r.done.finishStep(finished, r.values[finished.name])
			}
			return r.done.encode(), fmt.Errorf("%s: %w", s.label, err)
		case s.feeds:
			r.define(s.name, result)
		}
	}
	return nil, nil
}

func (r *run) step(ctx context.Context, s *step) (formula.Value, error) {
	if result, ok := r.done.result(s, s.id); ok {
		return result, nil
	}
	if s.each != nil {
		return r.loop(ctx, s)
	}
	return r.once(ctx, s, s.key)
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

func (r *run) loop(ctx context.Context, s *step) (formula.Value, error) {
	items, err := r.items(s)
	if err != nil {
		return formula.Value{}, pipeline.GiveUp(fmt.Errorf("each: %w", err))
	}
	var results []formula.Value
	size, seen := 0, occurrences{}
	for i, item := range items {
		// An item is known by its content, since the list may come from a
		// record that has changed since the last attempt.
		suffix := itemSeparator + seen.next(pipeline.DigestOf(item.Kind().String(), item.String()))
		result, ok := r.done.result(s, s.id+suffix)
		if !ok {
			r.define("item", item)
			r.define("index", formula.Int(int64(i)))
			if result, err = r.once(ctx, s, s.key+suffix); err != nil {
				return formula.Value{}, fmt.Errorf("item %d of %d: %w", i+1, len(items), err)
			}
			r.done.finish(s, s.id+suffix, result)
		}
		if s.feeds {
			if size += len(result.String()); size > maxLoopResults {
				return formula.Value{}, pipeline.GiveUp(fmt.Errorf("the loop's results are larger than %d MiB", maxLoopResults>>20))
			}
			results = append(results, result)
		}
	}
	return formula.List(results...), nil
}

func (r *run) items(s *step) ([]formula.Value, error) {
	list, err := s.each.Eval(r)
	if err != nil {
		return nil, err
	}
	if list.Kind() != formula.KindList && !list.IsNull() {
		return nil, fmt.Errorf("%v is %v, not a list", s.each, list.Kind())
	}
	var items []formula.Value
	for item := range list.Items() {
		if len(items) == maxItems {
			return nil, fmt.Errorf("%v has more than %d items", s.each, maxItems)
		}
		items = append(items, item)
	}
	return items, nil
}
