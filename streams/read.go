package streams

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

// requestTimeout bounds one exchange with the server.
const requestTimeout = 5 * time.Second

// retryPause separates tries of an exchange with the server.
const retryPause = 100 * time.Millisecond

// ErrGone says that a message, such as an event or a dead letter, is not in the store.
var ErrGone = errors.New("no such message")

// callAPI makes one request of the JetStream API. It spares the hot and the
// frequent paths the stream lookup that nats.go's handles begin with.
func (s *Store) callAPI(ctx context.Context, operation string, request, reply any) error {
	var body []byte
	if request != nil {
		var err error
		if body, err = json.Marshal(request); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	m, err := s.Conn().RequestWithContext(ctx, jetstream.DefaultAPIPrefix+operation, body)
	if err != nil {
		return err
	}
	var failure struct{ Error *jetstream.APIError }
	if err := json.Unmarshal(m.Data, &failure); err != nil {
		return err
	} else if failure.Error != nil {
		return failure.Error
	} else if reply == nil {
		return nil
	}
	return json.Unmarshal(m.Data, reply)
}

type getRequest struct {
	Sequence uint64    `json:"seq,omitempty"`
	NextFor  string    `json:"next_by_subj,omitempty"`
	From     time.Time `json:"start_time,omitzero"`
}

// nextMessage returns the first message on subject at or after a sequence.
func (s *Store) nextMessage(ctx context.Context, stream, subject string, from uint64) (*jetstream.RawStreamMsg, error) {
	return s.askLeader(ctx, stream, getRequest{Sequence: from, NextFor: subject})
}

// askLeader reads from the stream's leader, whose "no such message", unlike a
// replica's, can be trusted.
func (s *Store) askLeader(ctx context.Context, stream string, request getRequest) (*jetstream.RawStreamMsg, error) {
	var reply struct {
		Message struct {
			Subject    string
			Seq        uint64
			Hdrs, Data []byte
			Time       time.Time
		}
	}
	err := s.callAPI(ctx, "STREAM.MSG.GET."+stream, request, &reply)
	if isAPIError(err, codeNoMessage) {
		return nil, ErrGone
	} else if err != nil {
		return nil, err
	}
	m := &jetstream.RawStreamMsg{Subject: reply.Message.Subject, Sequence: reply.Message.Seq, Data: reply.Message.Data, Time: reply.Message.Time}
	if len(reply.Message.Hdrs) > 0 {
		m.Header, err = nats.DecodeHeadersMsg(reply.Message.Hdrs)
	}
	return m, err
}

// askAny reads from any replica, which is several times cheaper, and turns to
// the leader if that has no answer.
func (s *Store) askAny(ctx context.Context, stream string, request getRequest) (*jetstream.RawStreamMsg, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	direct, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if m, err := s.Conn().RequestWithContext(direct, jetstream.DefaultAPIPrefix+"DIRECT.GET."+stream, body); err == nil && m.Header.Get("Status") == "" {
		sequence, err := strconv.ParseUint(m.Header.Get(jetstream.SequenceHeader), 10, 64)
		return &jetstream.RawStreamMsg{Sequence: sequence, Header: m.Header, Data: m.Data}, err
	}
	return s.askLeader(ctx, stream, request)
}

// load returns the body of one message, or ErrGone.
func (s *Store) load(ctx context.Context, stream string, sequence uint64) ([]byte, error) {
	m, err := s.askAny(ctx, stream, getRequest{Sequence: sequence})
	if err != nil {
		return nil, fmt.Errorf("load message %d of %s: %w", sequence, stream, err)
	}
	return s.body(ctx, m.Header, m.Data)
}

func (s *Store) streamInfo(ctx context.Context, stream string) (*jetstream.StreamInfo, error) {
	var info jetstream.StreamInfo
	if err := s.callAPI(ctx, "STREAM.INFO."+stream, nil, &info); err != nil {
		return nil, fmt.Errorf("look up %s: %w", stream, err)
	}
	return &info, nil
}

// purge removes the messages before a sequence: all of them, or those on subject.
func (s *Store) purge(ctx context.Context, stream, subject string, before uint64) error {
	if before <= 1 {
		return nil // the server would take it to mean everything
	}
	if err := s.callAPI(ctx, "STREAM.PURGE."+stream, jetstream.StreamPurgeRequest{Subject: subject, Sequence: before}, nil); err != nil {
		return fmt.Errorf("purge %s: %w", stream, err)
	}
	return nil
}

// remove deletes one message, if it is still there.
func (s *Store) remove(ctx context.Context, stream string, sequence uint64) error {
	return s.deleteMessage(ctx, stream, deleteRequest{Sequence: sequence, NoErase: true})
}

type deleteRequest struct {
	Sequence uint64 `json:"seq"`
	NoErase  bool   `json:"no_erase,omitempty"`
}

func (s *Store) deleteMessage(ctx context.Context, stream string, request deleteRequest) error {
	sequence := request.Sequence
	err := s.callAPI(ctx, "STREAM.MSG.DELETE."+stream, request, nil)
	if err != nil {
		// The server has several ways to say that it is gone already.
		if _, getErr := s.askLeader(ctx, stream, getRequest{Sequence: sequence}); errors.Is(getErr, ErrGone) {
			return nil
		}
		return fmt.Errorf("delete message %d of %s: %w", sequence, stream, err)
	}
	return nil
}

// sequenceAt returns the first sequence that was stored at or after a time.
func (s *Store) sequenceAt(ctx context.Context, info *jetstream.StreamInfo, at time.Time) (uint64, error) {
	m, err := s.askLeader(ctx, info.Config.Name, getRequest{From: at})
	if errors.Is(err, ErrGone) {
		return info.State.LastSeq + 1, nil
	} else if err != nil {
		return 0, err
	}
	return m.Sequence, nil
}
