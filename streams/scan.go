package streams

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

// A span is a stream's messages on some subjects, from one sequence through another.
type span struct {
	stream        string
	subjects      []string
	from, through uint64
	headersOnly   bool
}

// spanSince returns the messages that a stream has now, from a time on, on the
// subjects of some partitions. No partitions means all.
func (s *Store) spanSince(ctx context.Context, stream, prefix string, partitions []int, since time.Time) (span, *jetstream.StreamInfo, error) {
	info, err := s.streamInfo(ctx, stream)
	if err != nil {
		return span{}, nil, err
	}
	sp := span{stream: stream, subjects: []string{prefix + "*"}, from: max(info.State.FirstSeq, 1), through: info.State.LastSeq}
	if n := len(partitions); n > 0 && n < s.layout.Partitions {
		sp.subjects = make([]string, n)
		for i, partition := range partitions {
			sp.subjects[i] = partitionSubject(prefix, partition)
		}
	}
	if since.After(info.State.FirstTime) {
		sp.from, err = s.sequenceAt(ctx, info, since)
	}
	return sp, info, err
}

// scan visits a span in order, and skips none of the messages that stay
// meanwhile: where a pass ends, the leader says whether more are to come.
func (s *Store) scan(ctx context.Context, sp span, visit func(delivery) error) error {
	for sp.from <= sp.through {
		next := uint64(math.MaxUint64)
		for _, subject := range sp.subjects {
			if m, err := s.nextMessage(ctx, sp.stream, subject, sp.from); err == nil {
				next = min(next, m.Sequence)
			} else if !errors.Is(err, ErrGone) {
				return fmt.Errorf("read %s: %w", sp.stream, err)
			}
		}
		if next > sp.through {
			return nil
		}
		if err := s.pass(ctx, &sp, visit); err != nil {
			return err
		}
	}
	return nil
}

// pass advances sp for as long as one consumer delivers without a gap.
func (s *Store) pass(ctx context.Context, sp *span, visit func(delivery) error) error {
	setup, cancel := context.WithTimeout(ctx, scanLife)
	defer cancel()
	consumer, err := s.js.CreateConsumer(setup, sp.stream, jetstream.ConsumerConfig{
		Description: "A scan for an operator", FilterSubjects: sp.subjects, HeadersOnly: sp.headersOnly,
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: sp.from,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: scanLife,
	})
	if err != nil {
		return fmt.Errorf("read %s: %w", sp.stream, err)
	}
	defer func() {
		// If this fails, the server removes it after scanLife.
		_ = s.callAPI(context.WithoutCancel(ctx), "CONSUMER.DELETE."+sp.stream+"."+consumer.CachedInfo().Name, nil, nil)
	}()
	messages, err := consumer.Messages(jetstream.PullMaxBytes(pullBytes))
	if err != nil {
		return fmt.Errorf("read %s: %w", sp.stream, err)
	}
	defer messages.Stop()
	// One timer costs less than a time limit on each message.
	stall := time.AfterFunc(scanStall, messages.Stop)
	defer stall.Stop()
	for delivered := uint64(1); sp.from <= sp.through && ctx.Err() == nil; delivered++ {
		stall.Reset(scanStall)
		m, err := messages.Next()
		if stall.Stop(); err != nil {
			break
		}
		meta, err := m.Metadata()
		if err != nil || meta.Sequence.Consumer != delivered {
			break
		}
		if sp.from = meta.Sequence.Stream + 1; meta.Sequence.Stream <= sp.through {
			if err := visit(delivery{m, meta.Sequence.Stream, meta.Timestamp}); err != nil {
				return err
			}
		}
		if meta.NumPending == 0 {
			break
		}
	}
	return context.Cause(ctx)
}

// scanBodies is like scan, with each message's whole body.
func (s *Store) scanBodies(ctx context.Context, sp span, visit func(d delivery, body []byte) error) error {
	return s.scan(ctx, sp, func(d delivery) error {
		body, err := s.body(ctx, d.Headers(), d.Data())
		if errors.Is(err, jetstream.ErrObjectNotFound) {
			return nil // its message was removed a moment ago
		} else if err != nil {
			return err
		}
		return visit(d, body)
	})
}
