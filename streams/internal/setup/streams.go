package setup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/losses"
	"github.com/sluice/sluice/streams/internal/state"
)

// consequences says what goes with each stream.
var consequences = map[string]string{
	layout.Inbox:   "Input that had not yet become events is lost",
	layout.Events:  "The history is lost, and with it the events that had not run",
	layout.Repeats: "Repeats of events that are no longer in the history may run again",
	layout.Waiting: "If no dispatcher was running, the history runs again, and older unfinished work is lost",
	layout.Kept:    "Unfinished work that had outlived the history is lost",
	layout.Notes:   "The history no longer says which events failed or had no route",
	layout.DLQ:     "The dead letters are lost",
	layout.Blobs:   "Events, dead letters and checkpoints of over 960 KiB are lost",

	"OBJ_" + layout.TransitBucket: "Large runs that were under way are tried again",
	"KV_" + layout.PacksBucket:    "The packs are lost: apply them again",
	"KV_" + layout.AccountsBucket: "The accounts and their tokens are lost: add them again",
	"KV_" + layout.QuotaBucket:    "Rate limits start afresh",
	"KV_" + layout.StateBucket:    "Pauses and unfinished jobs are lost",
}

// bringTo makes or changes the streams, and then stores the layout.
func (s *survey) bringTo(ctx context.Context, want layout.Layout) error {
	changed := want != s.layout || s.version != layout.Version
	for _, config := range want.Streams() {
		lost, err := s.bringStream(ctx, config, changed)
		if err != nil {
			return fmt.Errorf("set up %s: %w", config.Name, jet.NameLimit(err))
		}
		if !lost {
			continue
		}
		shared, err := state.Open(ctx, s.client)
		if err != nil {
			return err
		}
		what := config.Name + " had been deleted, and was made anew. " + consequences[config.Name]
		if err := losses.NewRecord(shared, s.log).Add(ctx, what); err != nil {
			return err
		}
	}
	if !changed {
		return nil
	}
	if s.version == 1 { // it read the inbox through this consumer
		err := s.client.JetStream().DeleteConsumer(ctx, layout.Inbox, "reader")
		if err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
			return err
		}
	}
	shared, err := state.Open(ctx, s.client)
	if err != nil {
		return err
	}
	return shared.PutLayout(ctx, want)
}

// bringStream reports whether the stream is not the one that the store had.
func (s *survey) bringStream(ctx context.Context, want jetstream.StreamConfig, changed bool) (lost bool, err error) {
	info := s.streams[want.Name]
	if info == nil {
		return s.create(ctx, want)
	}
	config := info.Config
	_, wantsMark := layout.MarkedIn(want)
	_, marked := layout.MarkedIn(config)
	switch {
	case wantsMark && (changed || !marked):
		// What an operator has set beside these, such as a placement, stays.
		config.Description, config.Metadata = want.Description, want.Metadata
		config.Subjects, config.Sources, config.Duplicates = want.Subjects, want.Sources, want.Duplicates
		config.MaxBytes, config.MaxMsgSize, config.Discard = want.MaxBytes, want.MaxMsgSize, want.Discard
		config.AllowDirect, config.AllowRollup = want.AllowDirect, want.AllowRollup
		config.AllowAtomicPublish, config.AllowBatchPublish = want.AllowAtomicPublish, want.AllowBatchPublish
	case !changed || config.Replicas == want.Replicas:
		return false, nil
	}
	config.Replicas = want.Replicas
	_, err = withinWindow(ctx, config, s.client.JetStream().UpdateStream)
	// Somebody else has made it, if this version never has.
	return wantsMark && !marked && s.version == layout.Version, err
}

// create reports whether it has replaced a lost stream. Another process may be quicker.
func (s *survey) create(ctx context.Context, config jetstream.StreamConfig) (lost bool, err error) {
	// Version 1 had no index of repeats.
	replaces := s.used && (config.Name != layout.Repeats || s.version != 1)
	if replaces {
		if config.FirstSeq, err = s.firstSequence(ctx, config.Name); err != nil {
			return false, err
		}
	}
	stream, err := withinWindow(ctx, config, s.client.JetStream().CreateStream)
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return false, nil
	}
	return replaces && err == nil && stream.CachedInfo().State.Msgs == 0, err
}

// firstSequence is for a stream that replaces a lost one. It lies past every
// sequence that another stream or a running process may still name.
func (s *survey) firstSequence(ctx context.Context, stream string) (uint64, error) {
	switch stream {
	case layout.DLQ: // nothing names a letter for long, and people type their numbers
		return 0, nil
	case layout.Events:
		if cursor, err := farthestCursor(ctx, s.client, s.layout.Partitions); cursor > 0 || err != nil {
			return cursor + 1, err
		}
	}
	return uint64(time.Now().UnixMicro()), nil
}

// withinWindow declares a stream. If the server allows no duplicate window as
// long as config's, it takes the server's default, which always fits.
func withinWindow(
	ctx context.Context, config jetstream.StreamConfig,
	declare func(context.Context, jetstream.StreamConfig) (jetstream.Stream, error),
) (jetstream.Stream, error) {
	stream, err := declare(ctx, config)
	if config.Duplicates > 0 && jet.IsAPIError(err, jet.CodeInvalidConfig) {
		config.Duplicates = 0
		return declare(ctx, config)
	}
	return stream, err
}
