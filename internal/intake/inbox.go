package intake

import (
	"context"
	"errors"

	"github.com/sluice/sluice/pipeline"
)

// ErrNamespaceFull says that a namespace's backlog fills its share of the store.
var ErrNamespaceFull = errors.New("the namespace has filled its share of the store")

// An Inbox stores accepted events.
type Inbox interface {
	// Append stores one or more events of one namespace, all or none, and
	// returns once they are on disk. It keeps nothing of events' memory.
	Append(ctx context.Context, events []pipeline.QueueEnvelope) error
}

// Room says whether the store takes more events.
type Room interface {
	// Admits reports false while the event's owner has filled its share.
	Admits(e *pipeline.QueueEnvelope) bool
}
