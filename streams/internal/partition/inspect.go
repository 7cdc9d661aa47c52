package partition

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

// An Inspection says how far some objects of a partition have come: each of their events
// up to Cursor is finished and has its notes stored, but for Items.
type Inspection struct {
	Partition int          `json:"partition"`
	Cursor    uint64       `json:"cursor"`
	Items     []Unfinished `json:"items,omitempty"`
}

// Unfinished is a WorkItem as an operator sees it.
type Unfinished struct {
	pipeline.ItemStatus
	// Kept is not 0 if its event has outlived the history.
	Kept uint64 `json:"kept,omitempty"`
}

// Unit returns the partition's number.
func (p *Partition) Unit() int { return p.lease.Unit }

// Inspect returns how far objects have come.
func (p *Partition) Inspect(ctx context.Context, objects []pipeline.Digest) (Inspection, error) {
	p.mu.Lock()
	inspection := Inspection{Partition: p.Unit(), Cursor: p.cursor}
	for item, e := range p.live {
		if !slices.Contains(objects, item.Object) {
			continue
		}
		class := item.Class.Value()
		status := pipeline.ItemStatus{Sequence: item.Sequence, Flow: class.Flow, Branch: class.Branch}
		if e.state != nil {
			status.Attempts, status.LastError, status.Due = e.state.Attempts, e.state.LastError, e.state.Wait.Due
			status.Flow = cmp.Or(e.state.Flow, class.Flow)
		}
		inspection.Items = append(inspection.Items, Unfinished{status, e.kept})
	}
	p.mu.Unlock()
	return inspection, p.Flush(ctx)
}

// AwaitClaims returns once the events that are stored now have been claimed,
// and the Worker has them.
func (p *Partition) AwaitClaims(ctx context.Context) error {
	events, err := p.parts.events().Info(ctx)
	if err != nil {
		return err
	}
	for {
		p.mu.Lock()
		cursor, restored := p.handedOver, p.restoredHandedOver
		p.mu.Unlock()
		next, err := p.parts.events().Next(ctx, p.subject(layout.EventPrefix), cursor+1)
		none := errors.Is(err, jet.ErrGone)
		switch {
		case err != nil && !none:
			return err
		case restored && (none || next.Sequence > events.State.LastSeq):
			return nil
		case !concur.Sleep(p.ctx, jet.RetryPause):
			return context.Cause(p.ctx)
		}
	}
}
