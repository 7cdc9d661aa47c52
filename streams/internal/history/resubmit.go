package history

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/layout"
)

const jobHeader = "Sluice-Job"

// A Resubmission is an event that arrives again.
type Resubmission struct {
	// Origin is the same whenever this replay is made. The stream drops a second
	// of one origin, but only within its short duplicate window: after that, the
	// caller must look for it in the history.
	Origin pipeline.Digest
	Event  pipeline.QueueEnvelope
}

// Resubmit stores a job's events as new arrivals, in order.
func (h *History) Resubmit(ctx context.Context, job string, all []Resubmission) error {
	messages := make([]*nats.Msg, len(all))
	for i, r := range all {
		data, err := pipeline.EncodeQueueEnvelope(nil, &r.Event)
		if err != nil {
			return err
		}
		messages[i] = &nats.Msg{
			Subject: layout.Subject(layout.EventPrefix, h.layout.PartitionOf(r.Event.Key())),
			Header:  nats.Header{jetstream.MsgIDHeader: {r.Origin.String()}, jobHeader: {job}},
			Data:    data,
		}
	}
	return h.events.PublishAll(ctx, messages)
}
