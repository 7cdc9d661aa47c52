package intake

import (
	"context"
	"errors"

	"github.com/sluice/sluice/pipeline"
)

// ErrNamespaceFull says that an account, a flow or a namespace has filled its
// share of the store, or of a dispatcher's memory.
var ErrNamespaceFull = errors.New("the backlog has filled its share")

// An Inbox stores accepted events.
type Inbox interface {
	// Append stores one or more events of one namespace, all or none, and
	// returns once they are on disk. It keeps nothing of events' memory.
	Append(ctx context.Context, events []pipeline.QueueEnvelope) error
}

// Room says whether the store takes more events.
type Room interface {
	// Admit reports false if any of the events is for an account or a flow that
	// has filled its share. It may first wait a moment, to slow their sender.
	Admit(ctx context.Context, events []pipeline.QueueEnvelope) bool
}
