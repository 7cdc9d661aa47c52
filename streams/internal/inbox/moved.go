package inbox

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/lease"
)

// movedWithin bounds the wait for a figure that its callers can do without.
const movedWithin = time.Second

// Moved returns the sequence up to which the inbox is known to be in the
// events stream. That is 0 while the consumer is being made or has no leader,
// when a cluster may not answer for it at all.
func (in *Inbox) Moved(ctx context.Context) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, movedWithin)
	defer cancel()
	reader, err := in.stream.Consumer(ctx, inboxConsumer)
	if errors.Is(err, jetstream.ErrConsumerNotFound) || jet.IsOutage(err) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return reader.AckFloor.Stream, nil
}

// Empty waits until what the inbox holds now has become events, and
// removes it there.
func (in *Inbox) Empty(ctx context.Context) error {
	inbox, err := in.stream.Info(ctx)
	if err != nil || inbox.State.Msgs == 0 {
		return err
	}
	var before uint64
	for movedAt := time.Now(); time.Since(movedAt) < 2*lease.EvictAfter; {
		moved, err := in.Moved(ctx)
		switch {
		case err != nil:
			return err
		case moved >= inbox.State.LastSeq:
			return in.stream.Purge(ctx, "", moved+1)
		case moved > before:
			before, movedAt = moved, time.Now()
		}
		concur.Sleep(ctx, jet.RetryPause)
	}
	return errors.New("the inbox holds input that no ingest process is reading")
}
