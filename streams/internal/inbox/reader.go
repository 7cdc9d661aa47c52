package inbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/intake"
	"github.com/sluice/sluice/internal/loop"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/lease"
)

const (
	// lull is a gap between frames that ends the lingering.
	lull = 10 * time.Millisecond

	// What has been moved leaves the inbox at this size, or in a lull this long.
	trimInboxAt, trimInboxAfter = 16 << 20, time.Second
)

// A MessageMapper turns a producer's message into events.
type MessageMapper interface {
	MapMessage(ctx context.Context, m intake.Message) ([]pipeline.QueueEnvelope, error)
}

// A reader moves the inbox into the events stream, in order.
type reader struct {
	inbox  *Inbox
	lease  *lease.Lease
	mapper MessageMapper
	loop   *loop.Loop

	batch    []framedEvent
	frames   []byte // that the batch was made from, and shares memory with
	messages []*nats.Msg
	subjects []string // by partition
	// One known id would refuse a whole batch, so recent ones are dropped here.
	recent recentEvents

	load loadMeter
	// The inbox up to moved, of untrimmed bytes, is in the events stream.
	moved     uint64
	untrimmed int64
}

// Read splits frames, maps producers' messages and stores their events,
// until the lease is lost or asked for.
func (in *Inbox) Read(ctx context.Context, held *lease.Lease, mapper MessageMapper) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-held.Yield():
			cancel()
		case <-ctx.Done():
		}
	}()
	r := &reader{inbox: in, lease: held, mapper: mapper}
	for partition := range in.layout.Partitions {
		r.subjects = append(r.subjects, layout.Subject(layout.EventPrefix, partition))
	}
	// What is not acknowledged is read again, and the events stream knows what
	// it has. So after any failure it is safe to start over.
	r.loop = in.loops.Add("move the inbox to the events")
	defer r.loop.Remove()
	for ctx.Err() == nil {
		if err := r.follow(ctx); ctx.Err() == nil {
			r.loop.Report(err)
		}
		concur.Sleep(ctx, jet.RetryPause)
	}
	return nil
}

func (r *reader) follow(ctx context.Context) error {
	if err := r.lease.Check(); err != nil {
		return err
	}
	f, err := r.inbox.stream.Follow(ctx, jet.Consumer{Name: inboxConsumer, AckWait: lease.Term}, 0)
	if err != nil {
		return err
	}
	defer f.Stop()
	for {
		last, err := r.gather(ctx, f)
		if err == nil {
			err = r.commit(ctx, last)
		}
		if err != nil {
			for _, e := range r.batch {
				r.recent.forget(e.id) // it may not be stored
			}
			return err
		}
		r.loop.Report(nil)
	}
}

// gather fills the batch, and returns the last delivery that went into it.
func (r *reader) gather(ctx context.Context, f *jet.Follower) (jet.Delivery, error) {
	if r.batch, r.frames = r.batch[:0], r.frames[:0]; cap(r.frames) > 2*jet.MaxBatchBytes {
		r.batch, r.frames, r.messages = nil, nil, nil
	}
	d, err := r.await(ctx, f)
	if err != nil {
		return d, err
	}
	began := time.Now()
	r.recent.age(began)
	linger := r.load.linger(began)
	for {
		if err := r.add(ctx, d); err != nil {
			return d, fmt.Errorf("message %d of %s: %w", d.Sequence, layout.Inbox, err)
		}
		if len(r.batch) >= jet.MaxBatch*9/10 || len(r.frames) >= jet.MaxBatchBytes {
			return d, nil
		}
		next, more := f.Poll()
		if !more && time.Since(began) < linger {
			next, err = f.NextWithin(ctx, lull)
			more = err == nil
		}
		if !more {
			return d, nil
		}
		d = next
	}
}

// add takes in the events that d holds, or that a producer's message maps to.
func (r *reader) add(ctx context.Context, d jet.Delivery) error {
	target, fromProducer := strings.CutPrefix(d.Subject, layout.ProducerPrefix)
	if fromProducer {
		m := intake.Message{
			Body: d.Data, ID: d.Header.Get(jetstream.MsgIDHeader), Origin: originOf(d),
			Trace: d.Header.Get("traceparent"), ReceivedAt: d.Stored,
		}
		m.Namespace, m.EventKind, _ = strings.Cut(target, ".")
		envelopes, err := r.mapper.MapMessage(ctx, m)
		if err != nil {
			return err
		}
		return r.keep(appendAll(r.frames, envelopes))
	}
	stored, err := r.inbox.stream.Body(ctx, d.Message)
	if err == nil {
		err = r.keep(unpackFrame(r.frames, stored))
	}
	if errors.Is(err, errDamagedFrame) || errors.Is(err, jet.ErrBlobLost) {
		e := pipeline.Unreadable(pipeline.DigestOf(originOf(d)).String(), "", d.Data, err, d.Stored)
		return r.keep(appendToFrame(r.frames, &e))
	}
	return err
}

// keep takes r.frames with one more frame, and adds its new events to the batch.
func (r *reader) keep(frames []byte, err error) error {
	if err != nil {
		return err
	}
	events, err := splitFrame(r.batch, frames[len(r.frames):])
	if err != nil {
		return err
	}
	added := events[len(r.batch):]
	r.frames, r.batch = frames, events[:len(r.batch)]
	for _, e := range added {
		if r.recent.add(e.id) {
			r.batch = append(r.batch, e)
		}
	}
	return nil
}

func originOf(d jet.Delivery) string { return fmt.Sprint(d.Sequence, "@", d.Stored.UnixNano()) }

// commit stores the batch, and only then lets go of the inbox up to last.
func (r *reader) commit(ctx context.Context, last jet.Delivery) error {
	if err := r.lease.Check(); err != nil {
		return err
	}
	if err := r.publish(ctx); err != nil {
		return err
	}
	if err := last.Ack(); err != nil {
		return err
	}
	r.load.add(len(r.batch), time.Now())

	r.moved, r.untrimmed = last.Sequence, r.untrimmed+int64(len(r.frames))
	if r.untrimmed < min(trimInboxAt, r.inbox.layout.InboxBytes()/4) {
		return nil
	}
	return r.trim(ctx)
}

// publish writes the batch, in messages that it uses again and again.
func (r *reader) publish(ctx context.Context) error {
	for len(r.messages) < len(r.batch) {
		r.messages = append(r.messages, &nats.Msg{Header: nats.Header{jetstream.MsgIDHeader: {""}}})
	}
	messages := r.messages[:len(r.batch)]
	for i, e := range r.batch {
		header := messages[i].Header
		header[jetstream.MsgIDHeader][0] = e.id.String()
		*messages[i] = nats.Msg{Subject: r.subjects[r.inbox.layout.PartitionOf(e.object)], Header: header, Data: e.envelope}
	}
	return r.inbox.events.PublishAll(ctx, messages)
}

// await waits for a delivery, and trims the inbox if none comes soon.
func (r *reader) await(ctx context.Context, f *jet.Follower) (jet.Delivery, error) {
	if r.moved > 0 {
		if d, err := f.NextWithin(ctx, trimInboxAfter); !errors.Is(err, context.DeadlineExceeded) {
			return d, err
		}
		if err := r.trim(ctx); err != nil {
			return jet.Delivery{}, err
		}
	}
	return f.Next(ctx)
}

func (r *reader) trim(ctx context.Context) error {
	before := r.moved + 1
	r.moved, r.untrimmed = 0, 0
	return r.inbox.stream.Purge(ctx, "", before)
}
