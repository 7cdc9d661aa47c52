package jet

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// scanStall is how long a scan waits for a message before it asks the leader
	// whether one is still to come.
	scanStall = time.Second
	// scanLife is how long the consumer of a scan outlasts a process that died.
	scanLife = 30 * time.Second
)

// A Span is a stream's messages on some subjects, from one sequence through another.
type Span struct {
	Stream        Stream
	Subjects      []string
	From, Through uint64
	HeadersOnly   bool
}

// SpanSince returns the messages that the stream has now on some subjects, from a time on.
func (s Stream) SpanSince(ctx context.Context, subjects []string, since time.Time) (Span, error) {
	info, err := s.Info(ctx)
	if err != nil {
		return Span{}, err
	}
	sp := Span{Stream: s, Subjects: subjects, From: max(info.State.FirstSeq, 1), Through: info.State.LastSeq}
	if since.After(info.State.FirstTime) {
		sp.From, err = s.SequenceAt(ctx, info.State, since)
	}
	return sp, err
}

// Before returns the part of sp that was stored before a time.
func (sp Span) Before(ctx context.Context, until time.Time) (Span, error) {
	first, err := sp.Stream.SequenceAt(ctx, jetstream.StreamState{LastSeq: sp.Through}, until)
	sp.Through = min(sp.Through, first-1)
	return sp, err
}

// Scan visits a span in order, and skips none of the messages that stay
// meanwhile: where a pass ends, the leader says whether more are to come.
func (sp Span) Scan(ctx context.Context, visit func(Message) error) error {
	for sp.From <= sp.Through {
		next := uint64(math.MaxUint64)
		for _, subject := range sp.Subjects {
			if m, err := sp.Stream.Next(ctx, subject, sp.From); err == nil {
				next = min(next, m.Sequence)
			} else if !errors.Is(err, ErrGone) {
				return fmt.Errorf("read %s: %w", sp.Stream.name, err)
			}
		}
		if next > sp.Through {
			return nil
		}
		if err := pass(ctx, &sp, visit); err != nil {
			return err
		}
	}
	return nil
}

// pass advances sp for as long as one consumer delivers without a gap.
func pass(ctx context.Context, sp *Span, visit func(Message) error) error {
	setup, cancel := context.WithTimeout(ctx, scanLife)
	defer cancel()
	consumer, err := sp.Stream.client.js.CreateConsumer(setup, sp.Stream.name, jetstream.ConsumerConfig{
		Description: "A scan for an operator", FilterSubjects: sp.Subjects, HeadersOnly: sp.HeadersOnly,
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: sp.From,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: scanLife,
	})
	if err != nil {
		return fmt.Errorf("read %s: %w", sp.Stream.name, err)
	}
	defer func() {
		// If this fails, the server removes it after scanLife.
		_ = sp.Stream.client.Call(context.WithoutCancel(ctx), "CONSUMER.DELETE."+sp.Stream.name+"."+consumer.CachedInfo().Name, nil, nil)
	}()
	messages, err := consumer.Messages(jetstream.PullMaxBytes(pullBytes))
	if err != nil {
		return fmt.Errorf("read %s: %w", sp.Stream.name, err)
	}
	defer messages.Stop()
	// One timer costs less than a time limit on each message.
	stall := time.AfterFunc(scanStall, messages.Stop)
	defer stall.Stop()
	for delivered := uint64(1); sp.From <= sp.Through && ctx.Err() == nil; delivered++ {
		stall.Reset(scanStall)
		m, err := messages.Next()
		if stall.Stop(); err != nil {
			break
		}
		meta, err := m.Metadata()
		if err != nil || meta.Sequence.Consumer != delivered {
			break
		}
		if sp.From = meta.Sequence.Stream + 1; meta.Sequence.Stream <= sp.Through {
			if err := visit(messageOf(m, meta)); err != nil {
				return err
			}
		}
		if meta.NumPending == 0 {
			break
		}
	}
	return context.Cause(ctx)
}

// ScanBodies is like Scan, with each message's whole body.
func (sp Span) ScanBodies(ctx context.Context, visit func(d Message, body []byte) error) error {
	return sp.Scan(ctx, func(d Message) error {
		body, err := sp.Stream.Body(ctx, d)
		if errors.Is(err, jetstream.ErrObjectNotFound) {
			return nil // its message was removed a moment ago
		} else if err != nil {
			return err
		}
		return visit(d, body)
	})
}
