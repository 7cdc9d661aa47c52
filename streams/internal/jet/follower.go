package jet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// pullBytes bounds what is on its way to one follower. All partitions'
	// together stay below the point where the server drops a slow client.
	pullBytes = 3 << 20
	// pullFor is shorter than a lease, so that a frozen holder's pulls are gone
	// before its successor's begin.
	pullFor = 5 * time.Second
)

var errOutOfStep = errors.New("deliveries are out of step")

// A Follower reads a durable consumer strictly in order. A lost or repeated
// delivery breaks it, and its user follows anew from where it had got to.
type Follower struct {
	deliveries chan Delivery
	broken     context.Context //nolint:containedctx // a signal with a cause
	stop       func()
}

// A Delivery is a message that a [Follower] was sent.
type Delivery struct {
	Message
	ack func() error
}

// Ack acknowledges the delivery, and all before it.
func (d Delivery) Ack() error { return d.ack() }

func messageOf(m jetstream.Msg, meta *jetstream.MsgMetadata) Message {
	return Message{m.Subject(), meta.Sequence.Stream, meta.Timestamp, m.Headers(), m.Data()}
}

// A Consumer describes a durable consumer.
type Consumer struct {
	Name string
	// Subject is its filter; empty for none.
	Subject string
	AckWait time.Duration
}

// Follow resets a consumer to a sequence, or with 0 to its first unacknowledged
// message, and reads it until ctx ends or the Follower is stopped.
func (s Stream) Follow(ctx context.Context, c Consumer, from uint64) (*Follower, error) {
	stream, name, subject := s.name, c.Name, c.Subject
	setup, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	consumer, err := s.client.js.CreateOrUpdateConsumer(setup, stream, jetstream.ConsumerConfig{
		Durable: name, FilterSubject: subject,
		AckPolicy: jetstream.AckAllPolicy, AckWait: c.AckWait, MaxAckPending: -1, MaxDeliver: -1,
		// A follower that knows where to start has no use for the server's
		// ten flushes a second of where it has got to.
		MemoryStorage: from > 0,
	})
	if err != nil {
		return nil, fmt.Errorf("create consumer %s: %w", name, err)
	}
	var reset jetstream.ConsumerResetResponse
	if err := s.client.Call(setup, "CONSUMER.RESET."+stream+"."+name, getRequest{Sequence: from}, &reset); err != nil {
		return nil, fmt.Errorf("reset consumer %s: %w", name, err)
	}

	broken, fail := context.WithCancelCause(ctx)
	f := &Follower{deliveries: make(chan Delivery, 128), broken: broken}
	var delivered uint64
	consuming, err := consumer.Consume(func(m jetstream.Msg) {
		meta, err := m.Metadata()
		switch delivered++; {
		case broken.Err() != nil:
			return
		case err != nil:
		case meta.Sequence.Consumer != delivered || meta.NumDelivered != 1:
			err = errOutOfStep
		case delivered == 1:
			err = checkFirst(broken, s, subject, reset.ResetSeq, meta.Sequence.Stream)
		}
		if err != nil {
			fail(err)
			return
		}
		select {
		case f.deliveries <- Delivery{messageOf(m, meta), m.Ack}:
		case <-broken.Done():
		}
	},
		jetstream.PullMaxBytes(pullBytes), jetstream.PullExpiry(pullFor),
		jetstream.ConsumeErrHandler(func(_ jetstream.ConsumeContext, err error) { fail(err) }),
	)
	if err != nil {
		fail(err)
		return nil, fmt.Errorf("read consumer %s: %w", name, err)
	}
	f.stop = func() {
		fail(nil)
		consuming.Stop()
	}
	return f, nil
}

// checkFirst guards against a former holder's reset coming in after ours,
// which would restart the count that shows gaps.
func checkFirst(ctx context.Context, s Stream, subject string, from, first uint64) error {
	if from == first {
		return nil
	}
	m, err := s.Next(ctx, cmp.Or(subject, ">"), from)
	if err == nil && m.Sequence != first {
		return errOutOfStep
	}
	return err
}

// Stop ends the reading.
func (f *Follower) Stop() { f.stop() }

// Next waits for a delivery, until ctx ends or the follower breaks.
func (f *Follower) Next(ctx context.Context) (Delivery, error) {
	select {
	case d := <-f.deliveries:
		return d, nil
	case <-f.broken.Done():
		return Delivery{}, context.Cause(f.broken)
	case <-ctx.Done():
		return Delivery{}, context.Cause(ctx)
	}
}

// NextWithin is like Next, with a time limit.
func (f *Follower) NextWithin(ctx context.Context, limit time.Duration) (Delivery, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return f.Next(ctx)
}

// Poll returns a delivery if one is at hand.
func (f *Follower) Poll() (Delivery, bool) {
	select {
	case d := <-f.deliveries:
		return d, true
	default:
		return Delivery{}, false
	}
}
