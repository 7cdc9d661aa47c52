// Package publisher sends the messages of publish steps over NATS.
package publisher

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/flow"
	"github.com/sluice/sluice/pipeline"
)

const (
	publishTimeout = 10 * time.Second
	// codeMessageTooLarge is a stream's refusal of a message over its own limit.
	codeMessageTooLarge jetstream.ErrorCode = 10054
)

// A Publisher is a [flow.Publisher] over NATS.
type Publisher struct{ js jetstream.JetStream }

// New returns a Publisher that uses the connection of js.
func New(js jetstream.JetStream) *Publisher { return &Publisher{js} }

// Publish implements [flow.Publisher].
func (p *Publisher) Publish(ctx context.Context, m *flow.Message) (receipt flow.Receipt, err error) {
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	msg := &nats.Msg{Subject: m.Subject, Data: m.Body, Header: nats.Header{jetstream.MsgIDHeader: {m.ID}}}
	for name, value := range m.Headers {
		msg.Header.Set(name, value)
	}
	conn := p.js.Conn()
	reconnects := conn.Stats().Reconnects
	if m.Stored {
		receipt, err = p.store(ctx, msg)
	} else {
		err = p.send(ctx, msg)
	}
	if err == nil {
		return receipt, nil
	}
	err = fmt.Errorf("publish to %s: %w", m.Subject, err)
	switch refusal, _ := errors.AsType[*jetstream.APIError](err); {
	case !conn.IsConnected(), conn.Stats().Reconnects != reconnects:
		return receipt, &pipeline.WaitError{Reason: "the connection to NATS broke: " + err.Error(), Shared: true}
	case errors.Is(err, nats.ErrMaxPayload), refusal != nil && refusal.ErrorCode == codeMessageTooLarge:
		return receipt, pipeline.GiveUp(err)
	case errors.Is(err, jetstream.ErrNoStreamResponse):
		return receipt, fmt.Errorf("%w; create a stream for the subject, or say stream: false", err)
	default:
		return receipt, err
	}
}

func (p *Publisher) store(ctx context.Context, msg *nats.Msg) (flow.Receipt, error) {
	ack, err := p.js.PublishMsg(ctx, msg, jetstream.WithRetryAttempts(0)) // the route's retries serve
	if err != nil {
		return flow.Receipt{}, err
	}
	return flow.Receipt{Stream: ack.Stream, Sequence: int64(ack.Sequence)}, nil
}

// send publishes msg and waits until the server has dealt with it.
func (p *Publisher) send(ctx context.Context, msg *nats.Msg) error {
	conn := p.js.Conn()
	before := conn.LastError()
	if err := conn.PublishMsg(msg); err != nil {
		return err
	}
	if err := conn.FlushWithContext(ctx); err != nil {
		return err
	}
	// The server reports a forbidden subject to the connection, not the publisher,
	// and only its last report is kept. That may be for a concurrent run of this
	// step, whose subject has the same first token.
	after := conn.LastError()
	first, _, _ := strings.Cut(msg.Subject, ".")
	if !errors.Is(after, before) && errors.Is(after, nats.ErrPermissionViolation) &&
		(strings.Contains(after.Error(), `"`+first+`.`) || strings.Contains(after.Error(), `"`+first+`"`)) {
		return after
	}
	return nil
}
