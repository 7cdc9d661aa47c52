package streams

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Space is what the store holds.
type Space struct {
	// Bytes is one replica's, of a budget of MaxBytes.
	Bytes    uint64 `json:"bytes"`
	MaxBytes int64  `json:"maxBytes"`
	// Events counts the retained ones, and Oldest is when the first was stored.
	Events uint64    `json:"events"`
	Oldest time.Time `json:"oldest,omitzero"`
	// Inbox counts the frames and producers' messages that are not yet events.
	// During an election it may count some that are.
	Inbox uint64 `json:"inbox"`
	// Faults names the streams that are nearly full or short of a replica.
	Faults []string `json:"faults,omitempty"`
}

// nearlyFull is the share of a stream's cap that the janitor keeps it well below.
const nearlyFull = 0.9

// Space measures the store.
func (s *Store) Space(ctx context.Context) (Space, error) {
	var layout Layout // an operator may have changed it since the store was opened
	if _, err := s.getState(ctx, layoutKey, &layout); err != nil {
		return Space{}, err
	}
	space := Space{MaxBytes: layout.MaxStore}
	for _, stream := range []string{inboxStream, eventsStream, waitingStream, keptStream, notesStream, dlqStream, blobsStream} {
		info, err := s.streamInfo(ctx, stream)
		if err != nil {
			return Space{}, err
		}
		space.Bytes += info.State.Bytes
		space.Faults = append(space.Faults, faultsOf(info)...)
		switch {
		case info.State.Msgs == 0:
		case stream == eventsStream:
			space.Events, space.Oldest = info.State.Msgs, info.State.FirstTime
		case stream == inboxStream:
			moved, err := s.inboxMoved(ctx)
			if err != nil {
				return Space{}, err
			}
			space.Inbox = min(info.State.Msgs, info.State.LastSeq-min(moved, info.State.LastSeq))
		}
	}
	return space, nil
}

func faultsOf(info *jetstream.StreamInfo) (faults []string) {
	name := info.Config.Name
	if most := info.Config.MaxBytes; most > 0 && float64(info.State.Bytes) > nearlyFull*float64(most) {
		faults = append(faults, fmt.Sprintf("%s is %d%% full", name, 100*info.State.Bytes/uint64(most)))
	}
	if info.Cluster != nil {
		for _, replica := range info.Cluster.Replicas {
			if replica.Offline {
				faults = append(faults, fmt.Sprintf("%s has lost its replica on %s", name, replica.Name))
			}
		}
	}
	return faults
}

// inboxMovedWithin bounds the wait for a figure that [Store.Space] can do without.
const inboxMovedWithin = time.Second

// inboxMoved returns the sequence up to which the inbox is known to be in the
// events stream. That is 0 while the consumer is being made or has no leader,
// when a cluster may not answer for it at all.
func (s *Store) inboxMoved(ctx context.Context) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, inboxMovedWithin)
	defer cancel()
	var reader jetstream.ConsumerInfo
	err := s.callAPI(ctx, "CONSUMER.INFO."+inboxStream+"."+inboxConsumer, nil, &reader)
	if errors.Is(err, jetstream.ErrConsumerNotFound) || IsOutage(err) {
		return 0, nil
	}
	if err != nil {
		return 0, fmt.Errorf("look up consumer %s: %w", inboxConsumer, err)
	}
	return reader.AckFloor.Stream, nil
}
