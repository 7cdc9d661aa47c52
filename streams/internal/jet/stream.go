package jet

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/concur"
)

// A Stream is a handle on one stream, which need not exist.
type Stream struct {
	client *Client
	name   string
}

// Name returns the stream's name.
func (s Stream) Name() string { return s.name }

// Info returns the stream's settings and state, as its leader has them.
func (s Stream) Info(ctx context.Context) (*jetstream.StreamInfo, error) { return s.info(ctx, nil) }

// InfoWithDeleted is like Info, and lists the sequences that were deleted from the middle.
func (s Stream) InfoWithDeleted(ctx context.Context) (*jetstream.StreamInfo, error) {
	return s.info(ctx, map[string]bool{"deleted_details": true})
}

// info waits out an election, in which any replica may answer. One that is behind
// would look like a stream that has lost its tail.
func (s Stream) info(ctx context.Context, request any) (*jetstream.StreamInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	for {
		var info jetstream.StreamInfo
		if err := s.client.Call(ctx, "STREAM.INFO."+s.name, request, &info); err != nil {
			return nil, fmt.Errorf("look up %s: %w", s.name, err)
		}
		// Of a group, only the leader says since when it leads.
		if c := info.Cluster; c == nil || c.RaftGroup == "" || c.LeaderSince != nil {
			return &info, nil
		}
		if !concur.Sleep(ctx, RetryPause) {
			return nil, fmt.Errorf("look up %s: it has no leader: %w", s.name, context.Cause(ctx))
		}
	}
}

// Consumer returns the state of one of the stream's consumers.
func (s Stream) Consumer(ctx context.Context, name string) (*jetstream.ConsumerInfo, error) {
	var info jetstream.ConsumerInfo
	if err := s.client.Call(ctx, "CONSUMER.INFO."+s.name+"."+name, nil, &info); err != nil {
		return nil, fmt.Errorf("look up consumer %s: %w", name, err)
	}
	return &info, nil
}

// Purge removes the messages before a sequence: all of them, or those on subject.
func (s Stream) Purge(ctx context.Context, subject string, before uint64) error {
	if before <= 1 {
		return nil // the server would take it to mean everything
	}
	request := jetstream.StreamPurgeRequest{Subject: subject, Sequence: before}
	if err := s.client.Call(ctx, "STREAM.PURGE."+s.name, request, nil); err != nil {
		return fmt.Errorf("purge %s: %w", s.name, err)
	}
	return nil
}

// Remove deletes one message, if it is still there.
func (s Stream) Remove(ctx context.Context, sequence uint64) error {
	return s.delete(ctx, deleteRequest{Sequence: sequence, NoErase: true})
}

// Erase has the server overwrite a message, and deletes its blob.
func (s Stream) Erase(ctx context.Context, sequence uint64) error {
	m, err := s.Get(ctx, sequence)
	if errors.Is(err, ErrGone) {
		return nil
	} else if err != nil {
		return err
	}
	if err := s.delete(ctx, deleteRequest{Sequence: sequence}); err != nil {
		return err
	}
	if name := m.Blob(); name != "" {
		return s.client.Blobs().Delete(ctx, name)
	}
	return nil
}

type deleteRequest struct {
	Sequence uint64 `json:"seq"`
	NoErase  bool   `json:"no_erase,omitempty"`
}

func (s Stream) delete(ctx context.Context, request deleteRequest) error {
	err := s.client.Call(ctx, "STREAM.MSG.DELETE."+s.name, request, nil)
	if err == nil {
		return nil
	}
	// The server has several ways to say that it is gone already.
	if _, getErr := s.Get(ctx, request.Sequence); errors.Is(getErr, ErrGone) {
		return nil
	}
	return fmt.Errorf("delete message %d of %s: %w", request.Sequence, s.name, err)
}
