package jet

import (
	"context"
	"fmt"
	"iter"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
)

// The bounds of an atomic batch.
const (
	MaxBatch      = 1000 // the server's default limit
	MaxBatchBytes = 4 << 20
	// An atomic batch costs one flush where single messages cost one each, but
	// it has a fixed cost of its own that only pays from about this many.
	minAtomicBatch = 12
)

// Publish stores one message of any size.
func (s Stream) Publish(ctx context.Context, m *nats.Msg) (*jetstream.PubAck, error) {
	if len(m.Data) > MaxInline {
		return publishBlob(ctx, s, m)
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	ack, err := s.client.js.PublishMsg(ctx, m)
	return ack, NameLimit(err)
}

// PublishAll stores messages in order, leaving out those whose id the stream
// knows. After an error, some of the first ones may be stored.
func (s Stream) PublishAll(ctx context.Context, messages []*nats.Msg) error {
	for batch := range s.Batches(messages) {
		if err := publishBatch(ctx, s, batch); err != nil {
			return fmt.Errorf("write to %s: %w", s.name, err)
		}
	}
	return nil
}

func publishBatch(ctx context.Context, s Stream, batch []*nats.Msg) error {
	// On a cluster a fast batch also skips an id that is only proposed, and may
	// yet be lost. A single message is told to try again.
	alone := s.client.Conn().ConnectedClusterName() == ""
	if alone && len(batch) > 1 && len(batch) < minAtomicBatch {
		return publishFast(ctx, s, batch)
	}
	_, err := s.PublishWhole(ctx, batch)
	knownID := IsAPIError(err, jetstreamext.JSErrCodeBatchPublishDuplicateMsgID) // one refuses the whole batch
	switch {
	case knownID && alone:
		return publishFast(ctx, s, batch)
	case !knownID && !IsAPIError(err, codeBatchTooLong):
		return err
	}
	if err := publishBatch(ctx, s, batch[:len(batch)/2]); err != nil {
		return err
	}
	return publishBatch(ctx, s, batch[len(batch)/2:])
}

// Batches cuts messages into runs that [Stream.PublishWhole] takes. One that
// needs a blob is on its own.
func (s Stream) Batches(messages []*nats.Msg) iter.Seq[[]*nats.Msg] {
	inline := func(m *nats.Msg) bool { return len(m.Data) <= MaxInline }
	return func(yield func([]*nats.Msg) bool) {
		for len(messages) > 0 {
			most := min(len(messages), int(s.client.batchLimit.Load()))
			n, size := 1, len(messages[0].Data)
			for n < most && size < MaxBatchBytes && inline(messages[0]) && inline(messages[n]) {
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

// PublishWhole stores all of batch or none, at consecutive sequences, and
// returns the last of them. If the server finds the batch too long, later
// [Stream.Batches] are shorter.
func (s Stream) PublishWhole(ctx context.Context, batch []*nats.Msg) (uint64, error) {
	if len(batch) == 1 {
		ack, err := s.Publish(ctx, batch[0])
		if err != nil {
			return 0, err
		}
		return ack.Sequence, nil
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	flow := jetstreamext.BatchFlowControl{AckFirst: false, AckTimeout: RequestTimeout}
	ack, err := jetstreamext.PublishMsgBatch(ctx, s.client.js, batch, flow)
	if IsAPIError(err, codeBatchTooLong) {
		s.client.batchLimit.Store(int64(len(batch) / 2))
	}
	if err != nil {
		return 0, NameLimit(err)
	}
	return ack.Sequence, nil
}

// publishFast skips known ids, and stops at the first message that fails, so
// that no later one overtakes it.
func publishFast(ctx context.Context, s Stream, batch []*nats.Msg) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	publisher, err := jetstreamext.NewFastPublisher(s.client.js)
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
