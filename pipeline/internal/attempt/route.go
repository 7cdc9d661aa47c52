package attempt

import (
	"cmp"
	"errors"

	"github.com/sluice/sluice/pipeline"
)

// errMoved says that the current pack sends a try to another flow, which its
// State names.
var errMoved = errors.New("moved to another flow")

// route finds t's flow in the current pack, and notes it in t's State.
func (r *Runner) route(t *Try) error {
	head, e, state := t.Items[0], t.Envelopes[0], &t.State
	from := head.Binding()
	if replay := e.Replay; replay != nil && replay.Alone && state.Flow == "" {
		from, state.KeyFlow, state.Progress = replay.Binding(), replay.KeyFlow, replay.Progress
	}
	state.Flow, state.Plan = from.Flow, from.Plan

	to, err := r.follow(t, from)
	if err != nil {
		return err
	}
	if from.Flow != "" && to.Flow != from.Flow {
		state.KeyFlow = cmp.Or(state.KeyFlow, from.Flow)
		state.Progress = r.Carry(t.Namespace, from.Flow, to.Flow, state.Progress)
	}
	state.Flow, state.Plan = to.Flow, to.Plan
	t.Retry, t.Spec = to.Target.Retry, r.Flows.Flow(t.Namespace, to.Flow)
	if to.Flow != t.Flow {
		return errMoved
	}
	if to.Fault != nil {
		return to.Fault
	}
	if state.Group == 0 {
		t.Taken = r.coalescing(t, to)
	}
	return nil
}

// follow returns the placement of t's first WorkItem. If that was bound to no
// flow, it takes the route's own, and t gets forks for the others.
func (r *Runner) follow(t *Try, from pipeline.Binding) (pipeline.Placement, error) {
	head, e := t.Items[0], t.Envelopes[0]
	if from.Flow != "" {
		return pipeline.Follow(r.Routes, e, from)
	}
	placements, err := pipeline.Place(nil, r.Routes, e)
	if err != nil {
		return pipeline.Placement{}, err
	}
	for _, further := range placements[1:] {
		further.Edition = 0 // or it would be newer than that of later events
		t.Forks = append(t.Forks, newItem(head.Sequence, head.Object, head.Size, e, further))
	}
	return placements[0], nil
}

// coalescing returns how many of t's WorkItems the current pack still merges
// into one run with the first.
func (r *Runner) coalescing(t *Try, first pipeline.Placement) int {
	n := 1
	for ; n < t.Taken && first.Target.Coalesce > 0; n++ {
		next, err := pipeline.Follow(r.Routes, t.Envelopes[n], t.Items[n].Binding())
		if err != nil || next.Fault != nil || next.Flow != first.Flow || next.Target.Coalesce == 0 {
			break
		}
	}
	return n
}
