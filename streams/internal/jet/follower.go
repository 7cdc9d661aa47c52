package jet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// maxAckPending bounds a consumer's deliveries that are not acknowledged. Where
// the server allows less, its own default applies.
const maxAckPending = 10_000

// ErrOutOfStep says that a message went to somebody else, or was lost on its
// way. Following anew fetches it.
var ErrOutOfStep = errors.New("deliveries are out of step")

// A Consumer describes a durable consumer. The server holds its state in memory,
// which spares ten flushes a second: each follower says where to start.
type Consumer struct {
	Name string
	// Subject is its filter; empty for none.
	Subject string
	// AckWait is how long a delivery belongs to the one that it was sent to.
	AckWait time.Duration
}

// Declare makes the consumer on a stream, or brings its settings in line.
func (c Consumer) Declare(ctx context.Context, s Stream) (*jetstream.ConsumerInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	config := jetstream.ConsumerConfig{
		Durable: c.Name, FilterSubject: c.Subject, MemoryStorage: true, MaxDeliver: -1,
		AckPolicy: jetstream.AckAllPolicy, AckWait: c.AckWait, MaxAckPending: maxAckPending,
	}
	consumer, err := s.client.js.CreateOrUpdateConsumer(ctx, s.name, config)
	if IsAPIError(err, codeMaxAckPending) {
		config.MaxAckPending = 0
		consumer, err = s.client.js.CreateOrUpdateConsumer(ctx, s.name, config)
	}
	if err != nil {
		return nil, fmt.Errorf("create consumer %s of %s: %w", c.Name, s.name, NameLimit(err))
	}
	return consumer.CachedInfo(), nil
}

// A Follower yields a durable consumer's messages once each, strictly in order,
// whatever their size and headers. After an error of its own it is broken, and
// its user follows anew. It is for one goroutine, but any may acknowledge.
//
// A message that is not acknowledged within AckWait is delivered again. That is
// no fault: the Follower yields it if it had gone to somebody else, and else drops it.
type Follower struct {
	ctx           context.Context //nolint:containedctx // it lasts from Follow to Stop
	stream        Stream
	subject       string
	puller        *puller
	maxAckPending int
	broken        error

	// No message before next is still to be yielded.
	next uint64
	// delivered is the server's count of its deliveries. While inStep, the one
	// that follows it is known to skip nothing.
	delivered uint64
	inStep    bool
	acked     atomic.Uint64
}

// A Delivery is a message that a [Follower] has yielded.
type Delivery struct {
	Message
	follower *Follower
	reply    string
}

// Ack acknowledges the delivery, and all before it.
func (d Delivery) Ack() error {
	d.follower.acked.Store(d.Sequence)
	return d.follower.puller.conn.Publish(d.reply, nil)
}

// Follow resets a consumer to a sequence, and starts to read. The caller must
// Stop the Follower.
func (s Stream) Follow(ctx context.Context, c Consumer, from uint64) (*Follower, error) {
	info, err := c.Declare(ctx, s)
	if err != nil {
		return nil, err
	}
	resetting, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	if _, err := s.client.js.ResetConsumerToSequence(resetting, s.name, c.Name, from); err != nil {
		return nil, fmt.Errorf("reset consumer %s of %s: %w", c.Name, s.name, err)
	}
	f := &Follower{
		ctx: ctx, stream: s, subject: cmp.Or(c.Subject, ">"), maxAckPending: info.Config.MaxAckPending, next: from,
	}
	f.acked.Store(from - 1)
	if f.puller, err = newPuller(s.client.Conn(), info); err != nil {
		return nil, fmt.Errorf("read consumer %s of %s: %w", c.Name, s.name, err)
	}
	return f, nil
}

// MaxAckPending returns after how many deliveries the server waits for an acknowledgement.
func (f *Follower) MaxAckPending() int { return f.maxAckPending }

// Stop ends the reading.
func (f *Follower) Stop() { f.puller.stop() }

// Next waits for a delivery, until ctx ends or the Follower breaks.
func (f *Follower) Next(ctx context.Context) (Delivery, error) {
	for f.broken == nil {
		m, err := f.puller.wait(ctx)
		if err != nil && errors.Is(err, context.Cause(ctx)) {
			return Delivery{}, err
		}
		if d, fresh := f.take(m, err); fresh {
			return d, nil
		}
	}
	return Delivery{}, f.broken
}

// NextWithin is like Next, with a time limit.
func (f *Follower) NextWithin(ctx context.Context, limit time.Duration) (Delivery, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return f.Next(ctx)
}

// Poll returns a delivery if one is at hand. It leaves any error for Next.
func (f *Follower) Poll() (Delivery, bool) {
	for f.broken == nil && len(f.puller.received) > 0 {
		if d, fresh := f.take(f.puller.poll()); fresh {
			return d, true
		}
	}
	return Delivery{}, false
}

// take reports whether what the puller returned is the next message.
func (f *Follower) take(m *nats.Msg, pullErr error) (d Delivery, fresh bool) {
	if m == nil || pullErr != nil {
		f.broken = pullErr
		return Delivery{}, false
	}
	message, meta, err := messageOf(m)
	if err != nil {
		f.broken = err
		return Delivery{}, false
	}
	firstTime := meta.NumDelivered == 1
	f.inStep = f.inStep && meta.Sequence.Consumer == f.delivered+1
	f.delivered = meta.Sequence.Consumer
	if message.Sequence < f.next {
		if message.Sequence <= f.acked.Load() { // the acknowledgement was lost
			f.broken = f.puller.conn.Publish(m.Reply, nil)
		}
		return Delivery{}, false
	}
	if !f.inStep || !firstTime {
		f.broken = f.checkNoneBefore(message.Sequence)
	}
	f.next, f.inStep = message.Sequence+1, firstTime
	return Delivery{message, f, m.Reply}, f.broken == nil
}

// checkNoneBefore asks the leader whether a delivery would overtake a message.
func (f *Follower) checkNoneBefore(sequence uint64) error {
	if sequence == f.next {
		return nil
	}
	m, err := f.stream.Next(f.ctx, f.subject, f.next)
	switch {
	case errors.Is(err, ErrGone):
		return nil
	case err != nil:
		// Not wrapped, since a caller of NextWithin would take a timeout for its own.
		return fmt.Errorf("%w, or may be: %s", ErrOutOfStep, err.Error())
	case m.Sequence < sequence:
		return ErrOutOfStep
	}
	return nil
}
