package partition

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/history"
	"github.com/sluice/sluice/streams/internal/journal"
	"github.com/sluice/sluice/streams/internal/room"
	"github.com/sluice/sluice/streams/internal/state"
)

const (
	// checkpointEvery bounds the work that a crash makes the next holder repeat.
	checkpointEvery = 250 * time.Millisecond
	// A journal is replaced by a snapshot once it is twice the size of the last
	// one. Reading a checkpoint costs as much as checkpointCost more bytes.
	checkpointCost, minJournal = 2 << 10, 512 << 10
	// forgetAfter bounds how long a finished WorkItem's errors and step results
	// stay in the journal.
	forgetAfter = time.Minute
)

var errReleased = errors.New("partition released")

// A keeper is the one goroutine that writes a partition's state to the store.
type keeper struct {
	p            *Partition
	journal      *journal.Journal
	journalCost  int
	snapshotSize int
	forgetAt     time.Time // zero if there is nothing to forget

	index    *history.IndexWriter
	reported room.Usage
	floor    uint64
	// Copies in the kept stream that can go: these, and any before
	// orphansBefore that no WorkItem has.
	unwanted      []uint64
	orphansBefore uint64
}

// run returns errReleased, or why the partition is lost. A checkpoint that
// fails may or may not have been stored, so it is not tried again: the
// partition is opened anew from what the journal holds.
func (k *keeper) run(ctx context.Context) error {
	checkpoints, rounds := time.NewTicker(checkpointEvery), time.NewTicker(state.PollEvery)
	defer checkpoints.Stop()
	defer rounds.Stop()
	for {
		var err error
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-k.p.release:
			if err = k.checkpoint(ctx, &journal.Checkpoint{Released: true}); err == nil {
				return errReleased
			}
		case <-k.p.hurry:
			err = k.checkpoint(ctx, &journal.Checkpoint{})
		case <-checkpoints.C:
			err = k.checkpoint(ctx, &journal.Checkpoint{})
		case <-rounds.C:
			err = k.tend(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// checkpoint fills c with what has happened since the last one, and stores it.
// Dead letters go first and acknowledgements last, so that a crash at any
// point repeats work and never drops it.
func (k *keeper) checkpoint(ctx context.Context, c *journal.Checkpoint) error {
	todo, due := k.collect(c)
	if !due {
		return nil
	}
	if err := k.p.lease.Check(); err != nil {
		return err
	}
	if err := k.p.parts.History.WriteNotes(ctx, k.p.lease.Unit, todo.notes); err != nil {
		return err
	}
	if err := k.p.parts.Letters.Write(ctx, todo.letters); err != nil {
		return err
	}
	size, err := k.journal.Append(ctx, c)
	if err != nil {
		return err
	}
	if todo.stored != nil {
		close(todo.stored)
	}
	if todo.delivered != nil {
		_ = todo.delivered.Ack() // the journal is what counts; a lost ack only makes the follower start anew
	}

	if err := k.index.Add(ctx, todo.index, c.Cursor, c.Released); err != nil {
		k.p.parts.Log.Warn("a part of the history will not be indexed", "error", err)
	}

	k.journalCost += size + checkpointCost
	for _, f := range todo.finished {
		if f.kept != 0 {
			k.unwanted = append(k.unwanted, f.kept)
		}
		if f.state != nil && k.forgetAt.IsZero() {
			k.forgetAt = time.Now().Add(forgetAfter)
		}
	}
	if c.Snapshot {
		k.journalCost, k.snapshotSize, k.forgetAt = 0, size, time.Time{}
	}
	return nil
}

// collect takes the partition's pending changes as of one moment, and reports
// whether there is anything to store.
func (k *keeper) collect(c *journal.Checkpoint) (todo pending, due bool) {
	k.p.mu.Lock()
	defer k.p.mu.Unlock()
	todo, k.p.pending = k.p.pending, pending{}
	c.Cursor = k.p.cursor
	c.Snapshot = c.Snapshot || k.journalCost > max(minJournal, 2*k.snapshotSize) ||
		!k.forgetAt.IsZero() && time.Now().After(k.forgetAt)
	if c.Snapshot {
		for item, e := range k.p.live {
			k.park(c, item, e)
		}
		return todo, true
	}
	for _, item := range todo.changed {
		if e, live := k.p.live[item]; live {
			k.park(c, item, e)
		}
	}
	for _, f := range todo.finished {
		c.Finished = append(c.Finished, f.id)
	}
	return todo, c.Released || todo.stored != nil || len(todo.index)+len(c.Parked)+len(c.Finished)+len(todo.notes.Notes)+len(todo.notes.SyncStates) > 0
}

func (k *keeper) park(c *journal.Checkpoint, item *pipeline.WorkItem, e entry) {
	c.Park(item, e.state, e.kept)
	if e.changed || !e.parked {
		e.parked, e.changed = true, false
		k.p.live[item] = e
	}
}
