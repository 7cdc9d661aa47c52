package replay

import (
	"context"
	"strconv"

	"github.com/sluice/sluice/internal/intake"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

// A source is what a replay selects from: dead letters or retained events.
type source interface {
	// each visits what is selected, in the order of its stream.
	each(ctx context.Context, visit func(*entry) error) error
	// load returns some of those again. One that is gone has no runs.
	load(ctx context.Context, sequences []uint64) ([]*entry, error)
	// admits reports whether a run may be stored now.
	admits(r run) bool
	// close records that entries have been replayed.
	close(ctx context.Context, entries []*entry) error
}

// An entry is a dead letter or a retained event.
type entry struct {
	// sequence is in its own stream, and arrival that of its event's first arrival.
	sequence, arrival uint64
	size              int
	// runs is empty if it would reach no flow.
	runs []run
	// indivisible says that closing it removes it, so it cannot wait for a part of its runs.
	indivisible bool
	// partial says that it has further runs, which were not asked for.
	partial bool
}

// A run is an event that is to arrive again, for one flow.
type run struct {
	streams.Resubmission
	flow string
	// formerFlow is the one that it died in, if any.
	formerFlow string
}

// runsOf maps and routes a replayed event by the current pack, and returns a run
// for each flow that it would reach. The same origin gives the same runs.
func runsOf(packs Packs, origin string, replayed pipeline.QueueEnvelope) (runs []run) {
	for part, e := range intake.Remap(packs, replayed) {
		placements, _ := pipeline.Place(nil, packs, &e) // with an error there are none
		for _, to := range placements {
			if e.Fault != "" || to.Fault != nil {
				continue // it would only die again
			}
			r := run{flow: to.Flow}
			r.Event = e
			if replayed.Replay.Alone {
				r.Origin, r.formerFlow = pipeline.DigestOf(origin, strconv.Itoa(part)), replayed.Replay.Flow
			} else {
				r.Origin, r.Event.Replay = pipeline.DigestOf(origin, strconv.Itoa(part), to.Flow), new(*replayed.Replay)
				confine(r.Event.Replay, to)
			}
			runs = append(runs, r)
		}
	}
	return runs
}

func confine(replay *pipeline.Replay, to pipeline.Placement) {
	replay.Alone, replay.Branch = true, to.Branch
	replay.Flow, replay.Plan = to.Flow, to.Plan
}

// hasObject reports whether other events can be about the same thing as e.
func hasObject(e *pipeline.QueueEnvelope) bool { return e.ObjectKind != "" && e.SourceID != "" }

// onPayload reports whether a flow's run of e acts on what e itself says, and
// not on the record as it is now. A deletion may be believed without a read.
func onPayload(packs Packs, flow string, e *pipeline.QueueEnvelope) bool {
	return hasObject(e) && (e.Deletion || packs.Flow(e.Namespace, flow).ReadAhead == 0)
}
