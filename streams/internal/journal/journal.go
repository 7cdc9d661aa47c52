// Package journal stores each partition's unfinished work, as a fenced chain of checkpoints.
package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

// A Journal is one partition's checkpoints. Each write names the one before
// it, so that a holder who has been succeeded can write no more.
type Journal struct {
	stream  jet.Stream
	subject string
	last    uint64 // the newest checkpoint's sequence
}

// Of returns a partition's journal. It must be read before it is appended to.
func Of(client *jet.Client, partition int) *Journal {
	return &Journal{stream: client.Stream(layout.Waiting), subject: layout.Subject(layout.WaitingPrefix, partition)}
}

// Append stores a checkpoint, and returns its size.
func (j *Journal) Append(ctx context.Context, c *Checkpoint) (size int, err error) {
	m := nats.NewMsg(j.subject)
	if m.Data, err = c.Encode(); err != nil {
		return 0, err
	}
	m.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(j.last, 10))
	if c.Snapshot {
		m.Header.Set(jetstream.MsgRollup, jetstream.MsgRollupSubject)
	}
	ack, err := j.stream.Publish(ctx, m)
	if jet.IsConflict(err) {
		return 0, pipeline.ErrLeaseLost
	} else if err != nil {
		return 0, fmt.Errorf("write checkpoint: %w", err)
	}
	j.last = ack.Sequence
	return len(m.Data), nil
}

// A Recovery is what a journal's checkpoints add up to.
type Recovery struct {
	Cursor uint64
	// Interrupted says that the last holder did not release the partition.
	Interrupted bool
	items       map[ItemID]Entry
}

// An Entry is an unfinished WorkItem, and what is stored of it.
type Entry struct {
	Item  *pipeline.WorkItem
	State *pipeline.State
	// Kept is the sequence of the event's copy in the kept stream, or 0.
	Kept uint64
}

// Read adds up the checkpoints.
func (j *Journal) Read(ctx context.Context) (*Recovery, error) {
	r := &Recovery{items: map[ItemID]Entry{}}
	for {
		m, err := j.stream.Next(ctx, j.subject, j.last+1)
		if errors.Is(err, jet.ErrGone) {
			return r, nil
		} else if err != nil {
			return nil, fmt.Errorf("read journal: %w", err)
		}
		data, err := j.stream.Body(ctx, m)
		if err != nil {
			return nil, fmt.Errorf("read journal: %w", err)
		}
		c, err := Decode(data)
		if err != nil {
			return nil, fmt.Errorf("message %d of %s: %w", m.Sequence, layout.Waiting, err)
		}
		r.apply(c)
		j.last = m.Sequence
	}
}

// InOrder returns the unfinished WorkItems in the order of arrival.
func (r *Recovery) InOrder() []Entry {
	return slices.SortedFunc(maps.Values(r.items), func(a, b Entry) int {
		return cmp.Compare(a.Item.Sequence, b.Item.Sequence)
	})
}
