// Package events claims a partition's events through its durable consumer.
package events

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/lease"
)

const maxClaim, maxClaimBytes = 512, 4 << 20

// A Feed yields each of a partition's events once, in order. It is for one goroutine.
type Feed struct {
	stream   jet.Stream
	lease    *lease.Lease
	consumer jet.Consumer
	// through is the last event that it has yielded.
	through  uint64
	follower *jet.Follower // nil at first, and after a break
}

// NewFeed returns a feed of the events after a sequence, in the partition that held is for.
func NewFeed(client *jet.Client, held *lease.Lease, after uint64) *Feed {
	consumer := jet.Consumer{
		Name: fmt.Sprint("partition-", held.Unit), Subject: layout.Subject(layout.EventPrefix, held.Unit),
		AckWait: lease.Term, InMemory: true,
	}
	return &Feed{stream: client.Stream(layout.Events), lease: held, consumer: consumer, through: after}
}

// Stop ends the deliveries.
func (f *Feed) Stop() {
	if f.follower != nil {
		f.follower.Stop()
		f.follower = nil
	}
}

// Next waits for some events, and returns the last one's delivery. A follower
// that it starts lasts as long as held. After an error, the feed can only be stopped.
func (f *Feed) Next(ctx, held context.Context) ([]pipeline.Event, *jet.Delivery, error) {
	d, err := f.nextDelivery(ctx, held)
	if err != nil {
		return nil, nil, err
	}
	var events []pipeline.Event
	var last jet.Delivery
	for size, more := 0, true; more; {
		data, err := f.stream.Body(ctx, d.Message)
		if errors.Is(err, jet.ErrBlobLost) {
			data, err = StandIn("", err)
		}
		if err != nil {
			return nil, nil, err
		}
		events, last = append(events, pipeline.Event{Sequence: d.Sequence, Data: data}), d
		if size += len(data); len(events) == maxClaim || size > maxClaimBytes {
			break
		}
		d, more = f.follower.Poll()
	}
	f.through = last.Sequence
	return events, &last, nil
}

// nextDelivery follows the consumer, and anew whenever that breaks.
func (f *Feed) nextDelivery(ctx, held context.Context) (jet.Delivery, error) {
	for {
		var d jet.Delivery
		err := f.lease.Check()
		if err != nil {
			return d, err
		}
		if f.follower == nil {
			f.follower, err = f.stream.Follow(held, f.consumer, f.through+1)
		}
		if err == nil {
			if d, err = f.follower.Next(ctx); err == nil {
				return d, nil
			}
			f.Stop()
		}
		if held.Err() != nil {
			return d, context.Cause(held)
		}
		if !concur.Sleep(ctx, jet.RetryPause) {
			return d, context.Cause(ctx)
		}
	}
}

// StandIn returns an envelope for an event whose body cannot be had. It ends as a dead
// letter that says so, and holds up nothing.
func StandIn(namespace string, cause error) ([]byte, error) {
	e := pipeline.Unreadable(pipeline.DigestOf(cause.Error()).String(), namespace, nil, cause, time.Now())
	return pipeline.EncodeQueueEnvelope(nil, &e)
}
