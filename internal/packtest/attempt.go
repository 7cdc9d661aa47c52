package packtest

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"

	"github.com/sluice/sluice/internal/flow"
	"github.com/sluice/sluice/internal/outbound/batchread"
	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
)

// An outcome is how an event's first attempt ends.
type outcome string

const (
	outcomeDone      outcome = "done"
	outcomeUnrouted  outcome = "unrouted"
	outcomeDead      outcome = "dead"
	outcomeRetry     outcome = "retry"
	outcomeWait      outcome = "wait"
	outcomeForbidden outcome = "forbidden"
	outcomeAbsent    outcome = "absent"
	outcomeDeleted   outcome = "deleted"
)

func outcomeOf(err error) outcome {
	_, dead := errors.AsType[*pipeline.GiveUpError](err)
	wait, waits := errors.AsType[*pipeline.WaitError](err)
	switch {
	case err == nil:
		return outcomeDone
	case errors.Is(err, pipeline.ErrRecordAbsent):
		return outcomeAbsent
	case errors.Is(err, pipeline.ErrRecordDeleted):
		return outcomeDeleted
	case dead:
		return outcomeDead
	case waits && wait.Shared:
		return outcomeWait
	case waits:
		return outcomeForbidden
	default:
		return outcomeRetry
	}
}

// attempt runs each of e's flows once. It reads e's record at most once, and
// returns it, if a flow needs it or the case expects it. It treats a missing
// record as the Worker does.
func (r *run) attempt(
	ctx context.Context, e *pipeline.QueueEnvelope, routed Event, wantRecord bool,
) (record json.RawMessage, err error) {
	// Each event has its own engine, so that a hold does not stall the next.
	engine := callout.New(callout.Options{Secrets: r.world, Accounts: r.world, Transport: r.world})
	defer engine.Close()
	reads, err := batchread.New(r.pack, engine)
	if err != nil {
		return nil, err
	}
	flows, err := flow.Compile(r.pack, flow.Deps{
		Callout: engine, Secrets: r.world, Databases: r.world, Publisher: r.world,
		Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return nil, err
	}
	read := sync.OnceValue(func() (err error) {
		record, err = reads.Read(ctx, e)
		return err
	})
	if wantRecord && read() != nil {
		return nil, read()
	}
	var skipped error
	for _, name := range append([]string{routed.Flow}, routed.Also...) {
		declared, ok := r.pack.Flows[name]
		inv := &pipeline.Invocation{
			Namespace: e.Namespace, Flow: name, Events: []pipeline.QueueEnvelope{*e}, Attempt: 1,
		}
		if need := declared.RecordNeed(); need != pack.RecordNone {
			err := read()
			deleted := errors.Is(err, pipeline.ErrRecordDeleted)
			missing := deleted || errors.Is(err, pipeline.ErrRecordAbsent)
			switch {
			case err == nil:
				inv.Record, inv.Events[0].Deletion = record, false
			case missing && (e.Deletion || need == pack.RecordOptional):
				// The flow runs with a null record.
			case deleted:
				skipped = err // Flows that need no record still run.
				continue
			default:
				return nil, err
			}
		}
		if !ok || declared.External {
			continue
		}
		if _, err := flows.Invoke(ctx, inv); err != nil {
			return record, err
		}
	}
	return record, skipped
}
