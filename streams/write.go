package streams

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
)

const (
	// An atomic batch costs one flush where single messages cost one each, but
	// it has a fixed cost of its own that only pays from about this many.
	minAtomicBatch = 12
	maxAtomicBatch = 1000 // the server's limit
	maxBatchBytes  = 4 << 20
)

// publish stores one message of any size.
func (s *Store) publish(ctx context.Context, stream string, m *nats.Msg) (*jetstream.PubAck, error) {
	if len(m.Data) > maxInline {
		return s.publishBlob(ctx, stream, m)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return s.js.PublishMsg(ctx, m)
}

// publishAll stores messages in order, leaving out those whose id the stream
// knows. After an error, some of the first ones may be stored.
func (s *Store) publishAll(ctx context.Context, stream string, messages []*nats.Msg) error {
	for batch := range batches(messages) {
		if err := s.publishBatch(ctx, stream, batch); err != nil {
			return fmt.Errorf("write to %s: %w", stream, err)
		}
	}
	return nil
}

func (s *Store) publishBatch(ctx context.Context, stream string, batch []*nats.Msg) error {
	// On a cluster a fast batch also skips an id that is only proposed, and may
	// yet be lost. A single message is told to try again.
	alone := s.Conn().ConnectedClusterName() == ""
	if alone && len(batch) > 1 && len(batch) < minAtomicBatch {
		s.wrote(stream, batch, 0)
		return s.publishFast(ctx, batch)
	}
	// One known id refuses an atomic batch whole.
	last, err := s.publishWhole(ctx, stream, batch)
	s.wrote(stream, batch, last)
	switch {
	case !isAPIError(err, jetstreamext.JSErrCodeBatchPublishDuplicateMsgID):
		return err
	case alone:
		return s.publishFast(ctx, batch)
	}
	if err := s.publishBatch(ctx, stream, batch[:len(batch)/2]); err != nil {
		return err
	}
	return s.publishBatch(ctx, stream, batch[len(batch)/2:])
}

// wrote tells the shortcut of a batch, whose last sequence is 0 if it is not known.
func (s *Store) wrote(stream string, batch []*nats.Msg, last uint64) {
	switch {
	case stream != eventsStream:
	case last == 0 || len(batch) == 1: // which may have been dropped as a repeat
		s.shortcut.close()
	default:
		s.shortcut.pass(batch, last)
	}
}

// batches cuts messages into runs that fit a batch. One that needs a blob is
// on its own.
func batches(messages []*nats.Msg) func(yield func([]*nats.Msg) bool) {
	return func(yield func([]*nats.Msg) bool) {
		for len(messages) > 0 {
			n, size := 1, len(messages[0].Data)
			for len(messages[0].Data) <= maxInline && n < min(len(messages), maxAtomicBatch) && len(messages[n].Data) <= maxInline && size < maxBatchBytes {
				size += len(messages[n].Data)
				n++
			}
			if !yield(messages[:n]) {
				return
			}
			messages = messages[n:]
		}
	}
}

// publishWhole stores all of batch or none, at consecutive sequences, and
// returns the last of them.
func (s *Store) publishWhole(ctx context.Context, stream string, batch []*nats.Msg) (uint64, error) {
	if len(batch) == 1 {
		ack, err := s.publish(ctx, stream, batch[0])
		if err != nil {
			return 0, err
		}
		return ack.Sequence, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ack, err := jetstreamext.PublishMsgBatch(ctx, s.js, batch, jetstreamext.BatchFlowControl{AckFirst: false, AckTimeout: requestTimeout})
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}

// publishFast skips known ids, and stops at the first message that fails, so
// that no later one overtakes it.
func (s *Store) publishFast(ctx context.Context, batch []*nats.Msg) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	publisher, err := jetstreamext.NewFastPublisher(s.js)
	if err != nil {
		return err
	}
	last := len(batch) - 1
	for _, m := range batch[:last] {
		if _, err := publisher.AddMsg(m); err != nil {
			return err
		}
	}
	ack, err := publisher.CommitMsg(ctx, batch[last])
	if err != nil {
		return err
	}
	if ack.BatchSize != uint64(len(batch)) {
		return fmt.Errorf("the server took %d of a batch of %d", ack.BatchSize, len(batch))
	}
	return nil
}
