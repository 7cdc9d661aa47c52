package jet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A Message is one that a stream holds.
type Message struct {
	Subject  string
	Sequence uint64
	// Stored is by the server's clock.
	Stored time.Time
	Header nats.Header
	// Data may only stand for the body; see [Stream.Body].
	Data []byte
}

type getRequest struct {
	Sequence uint64    `json:"seq,omitempty"`
	NextFor  string    `json:"next_by_subj,omitempty"`
	LastFor  string    `json:"last_by_subj,omitempty"`
	From     time.Time `json:"start_time,omitzero"`
}

// Get returns one message, or [ErrGone].
func (s Stream) Get(ctx context.Context, sequence uint64) (Message, error) {
	return askLeader(ctx, s, getRequest{Sequence: sequence})
}

// Next returns the first message on subject at or after a sequence, or [ErrGone].
func (s Stream) Next(ctx context.Context, subject string, from uint64) (Message, error) {
	return askLeader(ctx, s, getRequest{Sequence: from, NextFor: subject})
}

// Last returns the newest message on subject, or [ErrGone].
func (s Stream) Last(ctx context.Context, subject string) (Message, error) {
	return askLeader(ctx, s, getRequest{LastFor: subject})
}

// Load returns the whole body of one message, or [ErrGone].
func (s Stream) Load(ctx context.Context, sequence uint64) ([]byte, error) {
	data, _, err := s.LoadWithHeader(ctx, sequence)
	return data, err
}

// LoadWithHeader is like Load, and returns the message's header too.
func (s Stream) LoadWithHeader(ctx context.Context, sequence uint64) ([]byte, nats.Header, error) {
	m, err := askAny(ctx, s, getRequest{Sequence: sequence})
	if err != nil {
		return nil, nil, fmt.Errorf("load message %d of %s: %w", sequence, s.name, err)
	}
	data, err := s.Body(ctx, m)
	return data, m.Header, err
}

// SequenceAt returns the first sequence that was stored at or after a time.
func (s Stream) SequenceAt(ctx context.Context, state jetstream.StreamState, at time.Time) (uint64, error) {
	m, err := askLeader(ctx, s, getRequest{From: at})
	if errors.Is(err, ErrGone) {
		return state.LastSeq + 1, nil
	}
	return m.Sequence, err
}

// askLeader reads from the stream's leader, whose "no such message", unlike a
// replica's, can be trusted.
func askLeader(ctx context.Context, s Stream, request getRequest) (Message, error) {
	var reply struct {
		Message struct {
			Subject    string
			Seq        uint64
			Hdrs, Data []byte
			Time       time.Time
		}
	}
	err := s.client.Call(ctx, "STREAM.MSG.GET."+s.name, request, &reply)
	if IsAPIError(err, codeNoMessage) {
		return Message{}, ErrGone
	} else if err != nil {
		return Message{}, err
	}
	stored := reply.Message
	m := Message{Subject: stored.Subject, Sequence: stored.Seq, Stored: stored.Time, Data: stored.Data}
	if len(stored.Hdrs) > 0 {
		// The server stores headers that no client can parse. They count as none.
		m.Header, _ = nats.DecodeHeadersMsg(stored.Hdrs)
	}
	return m, nil
}

// askAny reads from any replica, which is several times cheaper, and turns to
// the leader if that has no answer. The message may lack its subject and time.
func askAny(ctx context.Context, s Stream, request getRequest) (Message, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return Message{}, err
	}
	direct, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	m, err := s.client.Conn().RequestWithContext(direct, jetstream.DefaultAPIPrefix+"DIRECT.GET."+s.name, body)
	if err == nil && m.Header.Get("Status") == "" {
		if sequence, err := strconv.ParseUint(m.Header.Get(jetstream.SequenceHeader), 10, 64); err == nil {
			return Message{Sequence: sequence, Header: m.Header, Data: m.Data}, nil
		}
	}
	return askLeader(ctx, s, request)
}
