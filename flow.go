package sluice

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/sluice/sluice/pipeline"
)

// A Flow is a Go function that runs as a flow. Make one with [Func].
type Flow struct{ invoke pipeline.FlowInvokerFunc }

// An Input is one run's data, with payloads decoded as P and the record as R.
// In an `any`, a number is a [json.Number], so that it keeps its digits.
type Input[P, R any] struct {
	// Event is the newest of the run's events, and Payload is its payload.
	// Event is Sluice's own, and must not be changed.
	Event   *pipeline.QueueEnvelope
	Payload P
	// Payloads holds all that were coalesced, oldest first.
	Payloads []P
	// Record is the object as the vendor has it now, if HasRecord. There is
	// none unless the flow says `record: required` or `optional`, nor for a deletion.
	Record    R
	HasRecord bool
	// Attempt counts from 1.
	Attempt int
	// IdempotencyKey is the same over retries, crashes and replays.
	IdempotencyKey string
}

// Func makes a Flow of a function, which is called concurrently for different
// objects and should return when ctx ends.
//
// An error or a panic is retried by the route's policy; [GiveUp] and [Wait]
// make errors that say otherwise. Data that does not fit P or R is a dead
// letter at once.
func Func[P, R any](run func(ctx context.Context, in Input[P, R]) error) Flow {
	return Flow{func(ctx context.Context, inv *pipeline.Invocation) (pipeline.Progress, error) {
		in := Input[P, R]{
			Event: inv.Event(), Payloads: make([]P, len(inv.Events)), HasRecord: inv.Record != nil,
			Attempt: inv.Attempt, IdempotencyKey: inv.IdempotencyKey(""),
		}
		for i := range inv.Events {
			if err := decode("payload", inv.Events[i].Payload, &in.Payloads[i]); err != nil {
				return nil, err
			}
		}
		in.Payload = in.Payloads[len(in.Payloads)-1]
		if in.HasRecord {
			if err := decode("record", inv.Record, &in.Record); err != nil {
				return nil, err
			}
		}
		return nil, run(ctx, in)
	}}
}

// guarded turns f's panics into errors, and logs where they happened.
func (f Flow) guarded(log *slog.Logger) pipeline.FlowInvokerFunc {
	return func(ctx context.Context, inv *pipeline.Invocation) (_ pipeline.Progress, err error) {
		defer func() {
			if cause := recover(); cause != nil {
				log.Error("a flow panicked", "namespace", inv.Namespace, "flow", inv.Flow,
					"panic", cause, "stack", string(debug.Stack()))
				err = fmt.Errorf("flow %s panicked: %v", inv.Flow, cause)
			}
		}()
		return f.invoke(ctx, inv)
	}
}

func decode(what string, data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return GiveUp(fmt.Errorf("decode %s: %w", what, err))
	}
	return nil
}

// GiveUp returns an error that makes the event a dead letter at once, even if
// err is nil.
func GiveUp(err error) error {
	if err == nil {
		err = errors.New("the flow gave up")
	}
	return pipeline.GiveUp(err)
}

// Wait returns an error that runs the event again after d, and spends no
// attempt. Unless d is positive, each wait is longer than the last. The
// operator sees the reason.
func Wait(d time.Duration, reason string) error {
	return &pipeline.WaitError{For: max(d, 0), Reason: reason, Planned: true}
}
