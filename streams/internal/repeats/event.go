package repeats

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
)

const namespaceHeader = "Sluice-Namespace"

// Header returns the header for an event that the server must know by its id.
// It also spares the index the reading of the event's body, which may be large.
func Header(namespace string, id pipeline.Digest) nats.Header {
	if !pack.ValidNamespace(namespace) {
		namespace = nobody
	}
	return nats.Header{jetstream.MsgIDHeader: {id.String()}, namespaceHeader: {namespace}}
}

// An event is what the index needs of a stored one.
type event struct {
	// id is empty if the event cannot be read.
	namespace, id string
	// size is how many bytes were read for it.
	size int
}

func readEvent(ctx context.Context, events jet.Stream, m jet.Message) (event, error) {
	if namespace := m.Header.Get(namespaceHeader); namespace != "" {
		return event{namespace, m.Header.Get(jetstream.MsgIDHeader), len(m.Data)}, nil
	}
	envelope, err := events.Body(ctx, m)
	if err != nil && !errors.Is(err, jet.ErrBlobLost) {
		return event{}, err
	}
	return event{gjson.GetBytes(envelope, "namespace").Str, gjson.GetBytes(envelope, "id").Str, len(envelope)}, nil
}
