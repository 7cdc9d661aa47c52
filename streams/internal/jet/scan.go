package jet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// A scan asks the leader for its first few messages, which is cheaper than
	// a consumer, and for many more whenever the server will not make one.
	askFirst, askInstead = 3, 500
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
// meanwhile. A consumer only speeds it up: the leader says what comes next
// wherever that ends, or fails.
func (sp Span) Scan(ctx context.Context, visit func(Message) error) error {
	for ask := askFirst; sp.From <= sp.Through; ask-- {
		m, err := sp.first(ctx)
		if errors.Is(err, ErrGone) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read %s: %w", sp.Stream.name, err)
		}
		sp.From = m.Sequence
		if ask <= 0 {
			if sp.From, err = sp.pass(ctx, visit); err != nil {
				return err
			}
			if sp.From > m.Sequence {
				continue
			}
			ask = askInstead
		}
		if err := visit(m); err != nil {
			return err
		}
		sp.From++
	}
	return nil
}

// first returns the span's first message, or [ErrGone].
func (sp Span) first(ctx context.Context) (Message, error) {
	first := Message{Sequence: math.MaxUint64}
	for _, subject := range sp.Subjects {
		m, err := sp.Stream.Next(ctx, subject, sp.From)
		if err != nil && !errors.Is(err, ErrGone) {
			return Message{}, err
		}
		if err == nil && m.Sequence < first.Sequence {
			first = m
		}
	}
	if first.Sequence > sp.Through {
		return Message{}, ErrGone
	}
	if sp.HeadersOnly { // as a consumer would deliver it
		header := nats.Header{nats.MsgSize: {strconv.Itoa(len(first.Data))}}
		maps.Copy(header, first.Header)
		first.Header, first.Data = header, nil
	}
	return first, nil
}

// pass visits messages for as long as one consumer delivers them without a gap,
// and returns the sequence to go on from. Only visit's error is returned.
func (sp Span) pass(ctx context.Context, visit func(Message) error) (uint64, error) {
	p, stop, err := sp.consume(ctx)
	if err != nil {
		return sp.From, nil // the scan goes on without
	}
	defer stop()
	for delivered := uint64(0); ctx.Err() == nil; {
		m, err := p.wait(ctx)
		if m == nil || err != nil {
			break
		}
		delivered++
		message, meta, err := messageOf(m)
		if err != nil || meta.Sequence.Consumer != delivered {
			break
		}
		sp.From = message.Sequence + 1
		if message.Sequence <= sp.Through {
			if err := visit(message); err != nil {
				return 0, err
			}
		}
		if sp.From > sp.Through || meta.NumPending == 0 {
			break
		}
	}
	return sp.From, nil
}

// consume starts a consumer for the span. A cluster may place it on a server
// that is down or behind, so it is not waited for long.
func (sp Span) consume(ctx context.Context) (_ *puller, stop func(), _ error) {
	client := sp.Stream.client
	setup, cancel := context.WithTimeout(ctx, silentAfter)
	defer cancel()
	consumer, err := client.js.CreateConsumer(setup, sp.Stream.name, jetstream.ConsumerConfig{
		Description: "A scan", FilterSubjects: sp.Subjects, HeadersOnly: sp.HeadersOnly,
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: sp.From,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: scanLife,
	})
	if err != nil {
		return nil, nil, err
	}
	info := consumer.CachedInfo()
	p, err := newPuller(client.Conn(), info)
	return p, func() {
		p.stop()
		// If this fails, the server removes it after scanLife.
		_ = client.js.DeleteConsumer(context.WithoutCancel(ctx), info.Stream, info.Name)
	}, err
}

// ScanBodies is like Scan, with each message's whole body. It leaves out a
// message whose blob is lost, most often because it was removed a moment ago.
func (sp Span) ScanBodies(ctx context.Context, visit func(m Message, body []byte) error) error {
	return sp.Scan(ctx, func(m Message) error {
		body, err := sp.Stream.Body(ctx, m)
		if errors.Is(err, ErrBlobLost) {
			return nil
		} else if err != nil {
			return err
		}
		return visit(m, body)
	})
}
