package events

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/journal"
	"github.com/sluice/sluice/streams/internal/layout"
)

// consumerWithin bounds the wait for a consumer, which may be electing its leader.
const consumerWithin = time.Second

// Unclaimed is a partition's events that no checkpoint covers.
type Unclaimed struct {
	Partition int `json:"partition"`
	// Sequence is the oldest one's, and Since is when that was stored.
	Sequence uint64    `json:"sequence"`
	Since    time.Time `json:"since"`
	// Count is at least 1. It is exact while the partition has a consumer.
	Count uint64 `json:"count"`
}

// ListUnclaimed asks the server, and so is right whatever a partition's holder
// believes, and if it has none. It leaves out partitions with nothing to claim.
func ListUnclaimed(ctx context.Context, client *jet.Client, partitions int) ([]Unclaimed, error) {
	all := make([]Unclaimed, partitions)
	err := jet.Overlap(partitions, func(partition int) (err error) {
		all[partition], err = unclaimed(ctx, client, partition)
		return err
	})
	return slices.DeleteFunc(all, func(u Unclaimed) bool { return u.Count == 0 }), err
}

func unclaimed(ctx context.Context, client *jet.Client, partition int) (Unclaimed, error) {
	stream, consumer := client.Stream(layout.Events), consumerOf(partition)
	soon, cancel := context.WithTimeout(ctx, consumerWithin)
	defer cancel()
	var settled, count uint64
	info, err := stream.Consumer(soon, consumer.Name)
	if err == nil {
		settled, count = info.AckFloor.Stream, info.NumPending+uint64(info.NumAckPending)
	}
	if settled == 0 { // no holder has told a consumer where to start
		if settled, err = journal.Of(client, partition).Cursor(ctx); err != nil {
			return Unclaimed{}, err
		}
	}
	oldest, err := stream.Next(ctx, consumer.Subject, settled+1)
	if errors.Is(err, jet.ErrGone) {
		return Unclaimed{}, nil
	} else if err != nil {
		return Unclaimed{}, fmt.Errorf("read %s: %w", layout.Events, err)
	}
	return Unclaimed{partition, oldest.Sequence, oldest.Stored, max(count, 1)}, nil
}
