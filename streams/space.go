package streams

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/streams/internal/layout"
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
	// It may count some that have become events within the last second.
	Inbox uint64 `json:"inbox"`
	// Faults names the streams that are nearly full or short of a replica.
	Faults []string `json:"faults,omitempty"`
}

// nearlyFull is the share of a stream's cap that the janitor keeps it well below.
const nearlyFull = 0.9

// Space measures the store.
func (s *Store) Space(ctx context.Context) (Space, error) {
	shape, _, err := s.state.Layout(ctx) // an operator may have changed it since the store was opened
	if err != nil {
		return Space{}, err
	}
	space := Space{MaxBytes: shape.MaxStore}
	for _, stream := range layout.AllStreams() {
		info, err := s.client.Stream(stream).Info(ctx)
		if err != nil {
			return Space{}, err
		}
		space.Bytes += info.State.Bytes
		space.Faults = append(space.Faults, faultsOf(info)...)
		switch {
		case info.State.Msgs == 0:
		case stream == layout.Events:
			space.Events, space.Oldest = info.State.Msgs, info.State.FirstTime
		case stream == layout.Inbox:
			space.Inbox = info.State.Msgs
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
