package peer

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/concur"
)

// maxAnswering bounds what a flood of questions can take up. Further ones wait.
const maxAnswering = 128

// A Responder answers for one process.
type Responder struct {
	nc           *nats.Conn
	name         string
	answers      map[string]func(context.Context, []byte) (any, error)
	subscription *nats.Subscription
	answering    *concur.Group
}

// NewResponder returns a Responder for the process that has this name in the rosters.
func NewResponder(nc *nats.Conn, name string) *Responder {
	return &Responder{
		nc: nc, name: name, answering: concur.NewGroup(maxAnswering),
		answers: map[string]func(context.Context, []byte) (any, error){},
	}
}

// Handle has r answer q by calling answer. It must come before [Responder.Start].
func (q Question[In, Out]) Handle(r *Responder, answer func(context.Context, In) (Out, error)) {
	r.answers[subjectPrefix+q.Name] = func(ctx context.Context, data []byte) (any, error) {
		body, err := decode[In]("the question", data)
		if err != nil {
			return nil, err
		}
		return answer(ctx, body)
	}
}

// Start begins to answer. A question that r has no answer for is passed over.
func (r *Responder) Start() (err error) {
	r.subscription, err = r.nc.Subscribe(subjectPrefix+">", func(m *nats.Msg) {
		answer := r.answers[m.Subject]
		if answer == nil {
			return
		}
		r.answering.Go(func(ctx context.Context) {
			value, err := answer(ctx, m.Data)
			r.send(m.Reply, value, err)
		})
	})
	return err
}

// Close stops a Responder that has started.
func (r *Responder) Close() {
	_ = r.subscription.Unsubscribe() // it fails only if the connection is closed
	r.answering.Close()
}

func (r *Responder) send(inbox string, value any, err error) {
	answer := message[any]{Version: version, Value: value}
	if err != nil {
		answer.Value, answer.Error = nil, err.Error()
	}
	data, _ := json.Marshal(answer) // these are plain structs
	left := len(data)
	for chunk := range slices.Chunk(data, chunkSize) {
		m := &nats.Msg{Subject: inbox, Header: nats.Header{nameHeader: {r.name}}, Data: chunk}
		left -= len(chunk)
		if left > 0 {
			m.Header.Set(moreHeader, "true")
		}
		if err := r.nc.PublishMsg(m); err != nil {
			return // the asker counts this process as silent
		}
	}
}
