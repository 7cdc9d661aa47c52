package jet

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
)

// Range visits the messages from one sequence through another, in order. Unlike
// a [Span] it makes no consumer, so it starts at once and meets no limit on those.
func (s Stream) Range(ctx context.Context, from, through uint64, visit func(Message) error) error {
	for from = max(from, 1); from <= through; {
		messages := askAnyFrom(ctx, s, from)
		if len(messages) == 0 {
			m, err := s.Next(ctx, ">", from)
			if errors.Is(err, ErrGone) {
				return nil
			}
			if err != nil {
				return fmt.Errorf("read %s: %w", s.name, err)
			}
			messages = append(messages, m)
		}
		for _, m := range messages {
			if m.Sequence > through {
				return nil
			}
			if err := visit(m); err != nil {
				return err
			}
			from = m.Sequence + 1
		}
	}
	return nil
}

// askAnyFrom returns the next messages that any replica has, with none left out
// between them. If there are none, the leader may still have more, or knows why not.
func askAnyFrom(ctx context.Context, s Stream, from uint64) (messages []Message) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	replies, err := jetstreamext.GetBatch(ctx, s.client.js, s.name, MaxBatch,
		jetstreamext.GetBatchSeq(from), jetstreamext.GetBatchMaxBytes(MaxBatchBytes))
	if err != nil {
		return nil
	}
	previous := "0" // each reply names the one before it
	for m, err := range replies {
		if err != nil || m.Sequence < from || m.Header.Get(jetstream.LastSequenceHeader) != previous {
			break
		}
		messages = append(messages, Message{m.Subject, m.Sequence, m.Time, m.Header, m.Data})
		previous = strconv.FormatUint(m.Sequence, 10)
	}
	return messages
}
