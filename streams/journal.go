package streams

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"unique"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/pipeline"
)

const checkpointVersion = 1

// A checkpoint is one message of a partition's journal. With those before it,
// it says: every event up to Cursor is finished, but for these WorkItems.
// It is stored as a version byte and a gob, so field names are part of the format.
type checkpoint struct {
	Cursor uint64
	// A Snapshot lists all unfinished WorkItems, and replaces the journal.
	Snapshot bool
	// Released marks a holder's last checkpoint.
	Released bool
	Classes  []pipeline.Class
	Parked   []parkedItem
	Finished []itemID

	classIndex map[unique.Handle[pipeline.Class]]int
}

type itemID struct {
	Sequence uint64
	Branch   string
}

// A parkedItem refers to its event, so parking copies no payload.
type parkedItem struct {
	Sequence uint64
	Object   []byte
	Class    int
	Received int64
	Size     int32
	// Kept is the sequence of the event's copy in the kept stream, or 0.
	Kept  uint64
	State *pipeline.State
}

func idOf(item *pipeline.WorkItem) itemID { return itemID{item.Sequence, item.Class.Value().Branch} }

func (c *checkpoint) park(item *pipeline.WorkItem, e entry) {
	class, known := c.classIndex[item.Class]
	if !known {
		if c.classIndex == nil {
			c.classIndex = map[unique.Handle[pipeline.Class]]int{}
		}
		class = len(c.Classes)
		c.classIndex[item.Class], c.Classes = class, append(c.Classes, item.Class.Value())
	}
	c.Parked = append(c.Parked, parkedItem{item.Sequence, item.Object[:], class, item.Received, item.Size, e.kept, e.state})
}

func (c *checkpoint) encode() ([]byte, error) {
	data := bytes.NewBuffer([]byte{checkpointVersion})
	err := gob.NewEncoder(data).Encode(c)
	return data.Bytes(), err
}

func decodeCheckpoint(data []byte) (*checkpoint, error) {
	if len(data) == 0 {
		return nil, errors.New("the checkpoint is empty")
	}
	if err := pipeline.CheckVersion("the checkpoint", int(data[0]), checkpointVersion); err != nil {
		return nil, err
	}
	var c checkpoint
	if err := gob.NewDecoder(bytes.NewReader(data[1:])).Decode(&c); err != nil {
		return nil, fmt.Errorf("decode checkpoint: %w", err)
	}
	for _, parked := range c.Parked {
		if parked.Class < 0 || parked.Class >= len(c.Classes) || len(parked.Object) != len(pipeline.Digest{}) {
			return nil, fmt.Errorf("the checkpoint's entry for event %d is damaged", parked.Sequence)
		}
	}
	return &c, nil
}

// A journal is one partition's checkpoints. Each write names the one before
// it, so that a holder who has been succeeded can write no more.
type journal struct {
	store   *Store
	subject string
	last    uint64 // the newest checkpoint's sequence
}

func (j *journal) append(ctx context.Context, c *checkpoint) (size int, err error) {
	m := nats.NewMsg(j.subject)
	if m.Data, err = c.encode(); err != nil {
		return 0, err
	}
	m.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(j.last, 10))
	if c.Snapshot {
		m.Header.Set(jetstream.MsgRollup, jetstream.MsgRollupSubject)
	}
	ack, err := j.store.publish(ctx, waitingStream, m)
	if isConflict(err) {
		return 0, pipeline.ErrLeaseLost
	} else if err != nil {
		return 0, fmt.Errorf("write checkpoint: %w", err)
	}
	j.last = ack.Sequence
	return len(m.Data), nil
}

// A recovery is what a journal's checkpoints add up to.
type recovery struct {
	cursor      uint64
	interrupted bool
	items       map[itemID]recoveredItem
}

type recoveredItem struct {
	item *pipeline.WorkItem
	entry
}

func (j *journal) read(ctx context.Context) (*recovery, error) {
	r := &recovery{items: map[itemID]recoveredItem{}}
	for {
		m, err := j.store.nextMessage(ctx, waitingStream, j.subject, j.last+1)
		if errors.Is(err, ErrGone) {
			return r, nil
		} else if err != nil {
			return nil, fmt.Errorf("read journal: %w", err)
		}
		data, err := j.store.body(ctx, m.Header, m.Data)
		if err != nil {
			return nil, fmt.Errorf("read journal: %w", err)
		}
		c, err := decodeCheckpoint(data)
		if err != nil {
			return nil, fmt.Errorf("message %d of %s: %w", m.Sequence, waitingStream, err)
		}
		r.apply(c)
		j.last = m.Sequence
	}
}

func (r *recovery) apply(c *checkpoint) {
	if c.Snapshot {
		clear(r.items)
	}
	r.cursor, r.interrupted = c.Cursor, !c.Released
	classes := make([]unique.Handle[pipeline.Class], len(c.Classes))
	for i, class := range c.Classes {
		classes[i] = unique.Make(class)
	}
	for _, parked := range c.Parked {
		item := &pipeline.WorkItem{
			Sequence: parked.Sequence, Object: pipeline.Digest(parked.Object), Class: classes[parked.Class],
			Received: parked.Received, Size: parked.Size,
		}
		item.Restore(parked.State)
		r.items[idOf(item)] = recoveredItem{item, entry{state: parked.State, kept: parked.Kept}}
	}
	for _, id := range c.Finished {
		delete(r.items, id)
	}
}

// inOrder returns the unfinished WorkItems in the order of arrival.
func (r *recovery) inOrder() []recoveredItem {
	return slices.SortedFunc(maps.Values(r.items), func(a, b recoveredItem) int {
		return cmp.Compare(a.item.Sequence, b.item.Sequence)
	})
}
