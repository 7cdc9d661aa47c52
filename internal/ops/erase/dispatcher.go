package erase

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/peer"
	"github.com/sluice/sluice/pipeline"
)

// discardWithin allows for a dispatcher that has a long backlog to claim first.
const discardWithin = 2 * time.Minute

var askDiscard = peer.Question[discardOrder, discardReport]{Name: "discard", Dispatchers: true, Within: discardWithin}

// A Dispatcher ends the unfinished work that it holds of what is being erased.
type Dispatcher struct {
	Held *peer.Held
	// Discard ends the unfinished WorkItems that match, and counts them.
	Discard func(match func(namespace, account string, object pipeline.Digest) bool) int
}

// Register has responder answer for d.
func (d *Dispatcher) Register(responder *peer.Responder) { askDiscard.Handle(responder, d.discard) }

type discardOrder struct {
	Target     api.EraseRequest `json:"target"`
	Partitions []int            `json:"partitions"`
}

type discardReport struct {
	Partitions, Discarded int
}

// discard ends the unfinished work of what is being erased.
func (d *Dispatcher) discard(ctx context.Context, order discardOrder) (discardReport, error) {
	partitions := d.Held.Among(order.Partitions)
	if len(partitions) == 0 {
		return discardReport{}, nil
	}
	var err error
	for _, partition := range partitions {
		err = errors.Join(err, partition.AwaitClaims(ctx))
	}
	target, key := order.Target, order.Target.Key()
	r := discardReport{len(partitions), d.Discard(func(namespace, account string, object pipeline.Digest) bool {
		return namespace == target.Namespace && account == target.Account && (target.Kind == "" || object == key)
	})}
	for _, partition := range partitions {
		err = errors.Join(err, partition.Flush(ctx))
	}
	return r, err
}
