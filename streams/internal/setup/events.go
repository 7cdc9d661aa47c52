package setup

import (
	"context"

	"github.com/sluice/sluice/streams/internal/events"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/journal"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/losses"
)

// PrepareEvents is for a dispatcher that starts. It makes the consumers, and if
// the events have lost their tail, it skips those sequences before this process
// can store a new event under one. Each takeover checks that again.
func PrepareEvents(ctx context.Context, client *jet.Client, record losses.Record, partitions int) error {
	// A checkpoint is written after its events, so it must be read before them.
	cursor, err := farthestCursor(ctx, client, partitions)
	if err != nil {
		return err
	}
	info, err := client.Stream(layout.Events).Info(ctx)
	if err != nil {
		return err
	}
	if cursor > info.State.LastSeq {
		if err := events.SkipLost(ctx, client, record, cursor); err != nil {
			return err
		}
	}
	return events.DeclareConsumers(ctx, client, partitions)
}

// farthestCursor returns the last event that any journal knows of.
func farthestCursor(ctx context.Context, client *jet.Client, partitions int) (farthest uint64, _ error) {
	for partition := range partitions {
		cursor, err := journal.Of(client, partition).Cursor(ctx)
		if err != nil {
			return 0, err
		}
		farthest = max(farthest, cursor)
	}
	return farthest, nil
}
