// Package events is the events stream as its partitions see it: the claims
// through each one's durable consumer, and whether a place in it still holds.
package events

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/lease"
)

const (
	maxClaim, maxClaimBytes = 512, 4 << 20
	// idleAfter is longer than a follower takes to notice that it is cut off.
	idleAfter = 5 * time.Second
)

// consumerOf returns a partition's consumer. A delivery is a claim, and AckWait
// is its lease.
func consumerOf(partition int) jet.Consumer {
	return jet.Consumer{
		Name: fmt.Sprint("partition-", partition), Subject: layout.Subject(layout.EventPrefix, partition),
		AckWait: lease.Term,
	}
}

// DeclareConsumers makes every partition's consumer, so that a limit on their
// number shows at once.
func DeclareConsumers(ctx context.Context, client *jet.Client, partitions int) error {
	return jet.Overlap(partitions, func(partition int) error {
		_, err := consumerOf(partition).Declare(ctx, client.Stream(layout.Events))
		return err
	})
}

// A Feed yields a partition's events once each, in order. It is for one goroutine.
type Feed struct {
	stream   jet.Stream
	follower *jet.Follower
}

// Follow starts a feed of a partition's events after a sequence. The caller must Stop it.
func Follow(ctx context.Context, client *jet.Client, partition int, after uint64) (*Feed, error) {
	stream := client.Stream(layout.Events)
	follower, err := stream.Follow(ctx, consumerOf(partition), after+1)
	if err != nil {
		return nil, err
	}
	return &Feed{stream, follower}, nil
}

// Stop ends the deliveries.
func (f *Feed) Stop() { f.follower.Stop() }

// MaxUnsettled returns after how many claims the server waits for an acknowledgement.
func (f *Feed) MaxUnsettled() int { return f.follower.MaxAckPending() }

// Next waits for some events, and returns the last one's delivery. It returns
// none if the feed is in working order, and idle. After an error it can only be stopped.
func (f *Feed) Next(ctx context.Context) (events []pipeline.Event, last jet.Delivery, _ error) {
	d, err := f.follower.NextWithin(ctx, idleAfter)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return nil, last, nil
	} else if err != nil {
		return nil, last, err
	}
	for size, more := 0, true; more; d, more = f.follower.Poll() {
		data, err := f.stream.Body(ctx, d.Message)
		if errors.Is(err, jet.ErrBlobLost) {
			data, err = StandIn("", err)
		}
		if err != nil {
			return nil, last, err
		}
		events, last = append(events, pipeline.Event{Sequence: d.Sequence, Data: data}), d
		size += len(data)
		if len(events) == maxClaim || size > maxClaimBytes {
			break
		}
	}
	return events, last, nil
}

// StandIn returns an envelope for an event whose body cannot be had. It ends as a dead
// letter that says so, and holds up nothing.
func StandIn(namespace string, cause error) ([]byte, error) {
	e := pipeline.Unreadable(pipeline.DigestOf(cause.Error()).String(), namespace, nil, cause, time.Now())
	return pipeline.EncodeQueueEnvelope(nil, &e)
}
