package partition

import (
	"bytes"
	"context"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/history"
	"github.com/sluice/sluice/streams/internal/letters"
)

// Past maxPendingLetters bytes of dead letters that are not yet stored, a
// partition's runs wait.
const maxPendingLetters = 16 << 20

// Renew implements [pipeline.WorkItemService].
func (p *Partition) Renew(ctx context.Context, item *pipeline.WorkItem, state *pipeline.State) error {
	if state != nil {
		p.Retry(item, state)
	}
	if state != nil || p.swamped() {
		if err := p.Flush(ctx); err != nil {
			return err
		}
	}
	if p.ctx.Err() != nil {
		return context.Cause(p.ctx)
	}
	return p.lease.Check()
}

// swamped reports whether events die faster than their letters are stored.
func (p *Partition) swamped() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.pending.letterBytes > maxPendingLetters
}

// Flush implements [pipeline.WorkItemService].
func (p *Partition) Flush(ctx context.Context) error {
	p.mu.Lock()
	if p.pending.stored == nil {
		p.pending.stored = make(chan struct{})
	}
	stored := p.pending.stored
	p.mu.Unlock()
	concur.Offer(p.hurry, struct{}{})
	select {
	case <-stored:
		return nil
	case <-p.ctx.Done():
		return context.Cause(p.ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Retry implements [pipeline.WorkItemService].
func (p *Partition) Retry(item *pipeline.WorkItem, state *pipeline.State) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.change(item, func(e *entry) { e.state = state })
}

// Fork implements [pipeline.WorkItemService].
func (p *Partition) Fork(item *pipeline.WorkItem, state *pipeline.State, more []*pipeline.WorkItem) {
	p.mu.Lock()
	defer p.mu.Unlock()
	live := p.change(item, func(e *entry) { e.state = state })
	if !live {
		return
	}
	for _, fork := range more {
		p.add(fork, entry{changed: true, kept: p.live[item].kept})
	}
	p.pending.changed = append(p.pending.changed, more...)
}

// change edits item's entry, and reports false if it is finished.
func (p *Partition) change(item *pipeline.WorkItem, edit func(*entry)) bool {
	e, live := p.live[item]
	if !live {
		return false
	}
	before := e.state
	edit(&e)
	if e.state != before {
		p.backlog.count(item, before, -1)
		p.backlog.count(item, e.state, +1)
		e.progressParked = e.progressParked && e.state != nil && bytes.Equal(before.Progress, e.state.Progress)
	}
	if !e.changed {
		e.changed = true
		p.pending.changed = append(p.pending.changed, item)
	}
	p.live[item] = e
	return true
}

// Complete implements [pipeline.WorkItemService].
func (p *Partition) Complete(items []*pipeline.WorkItem, note *pipeline.Note) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.finish(items)
	if note != nil {
		p.pending.notes.Notes = append(p.pending.notes.Notes, note)
	}
}

// Fail implements [pipeline.WorkItemService].
func (p *Partition) Fail(items []*pipeline.WorkItem, letter *pipeline.DeadLetter) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.finish(items)
	p.pending.notes.Notes = append(p.pending.notes.Notes, history.NoteOf(items, letter))
	id := items[0].ID()
	failure := letters.Failure{Sequence: id.Sequence, Branch: id.Branch, Letter: letter}
	p.pending.letters = append(p.pending.letters, failure)
	for _, item := range items {
		p.pending.letterBytes += int(item.Size)
	}
}

func (p *Partition) finish(items []*pipeline.WorkItem) {
	for _, item := range items {
		e, live := p.live[item]
		if !live {
			continue
		}
		delete(p.live, item)
		p.backlog.count(item, e.state, -1)
		if e.parked || e.kept != 0 {
			p.pending.finished = append(p.pending.finished, finishedItem{item.ID(), e})
		}
	}
}

// WriteSyncState implements [pipeline.WorkItemService].
func (p *Partition) WriteSyncState(state *pipeline.SyncState) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pending.notes.SyncStates = append(p.pending.notes.SyncStates, state)
}
