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
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

// ErrDisturbed says that the journal is not as its holder left it, although
// nobody has taken over. A snapshot puts it right.
var ErrDisturbed = errors.New("the journal was changed behind its holder")

// linkHeader tells a checkpoint from a stranger's message, and shows if one is
// missing. Checkpoints of version 1 lack it.
const linkHeader = "Sluice-Checkpoint"

// A link is a checkpoint's place in the chain: who wrote it, and as which of theirs.
type link struct {
	holder string
	number int
}

func linkOf(m jet.Message) link {
	holder, number, _ := strings.Cut(m.Header.Get(linkHeader), "/")
	n, _ := strconv.Atoi(number) // 0 follows no link
	return link{holder, n}
}

func (l link) follows(before link) bool {
	return l.holder == before.holder && (l.holder == "" || l.number == before.number+1)
}

// A Journal is one partition's checkpoints. Each write names the message before
// it, so that a holder who has been succeeded can write no more.
type Journal struct {
	stream  jet.Stream
	subject string
	last    uint64 // the newest message's sequence
	link    link   // of the latest write
}

// Of returns a partition's journal. It must be read before it is appended to.
func Of(client *jet.Client, partition int) *Journal {
	return &Journal{
		stream: client.Stream(layout.Waiting), subject: layout.Subject(layout.WaitingPrefix, partition),
		link: link{holder: nuid.Next()},
	}
}

// Append stores a checkpoint, and returns its size. It returns
// [pipeline.ErrLeaseLost] if there is a successor. After any other error it is
// not known whether c is stored, and the next checkpoint must be a snapshot.
func (j *Journal) Append(ctx context.Context, c *Checkpoint) (size int, err error) {
	m := nats.NewMsg(j.subject)
	if m.Data, err = c.Encode(); err != nil {
		return 0, err
	}
	j.link.number++
	m.Header.Set(linkHeader, fmt.Sprint(j.link.holder, "/", j.link.number))
	m.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(j.last, 10))
	if c.Snapshot {
		m.Header.Set(jetstream.MsgRollup, jetstream.MsgRollupSubject)
	}
	ack, err := j.stream.Publish(ctx, m)
	if jet.IsConflict(err) {
		return 0, j.findEnd(ctx)
	} else if err != nil {
		return 0, fmt.Errorf("write checkpoint: %w", err)
	}
	j.last = ack.Sequence
	return len(m.Data), nil
}

// findEnd learns why the journal does not end where it did. Its end may be a
// successor's, a write whose answer was lost, a stranger's message, or gone.
func (j *Journal) findEnd(ctx context.Context) error {
	end, err := j.stream.Last(ctx, j.subject)
	if err != nil && !errors.Is(err, jet.ErrGone) {
		return fmt.Errorf("read journal: %w", err)
	}
	if holder := linkOf(end).holder; holder != "" && holder != j.link.holder {
		return pipeline.ErrLeaseLost
	}
	j.last = end.Sequence
	return ErrDisturbed
}

// A Recovery is what a journal's checkpoints add up to.
type Recovery struct {
	// Cursor and CursorStored are as in a [Checkpoint].
	Cursor       uint64
	CursorStored time.Time
	// Interrupted says that the last holder did not release the partition.
	Interrupted bool
	// Found says that there was a snapshot to start from.
	Found bool
	// Damaged says that a checkpoint is missing or cannot be read. The Recovery
	// is then of the moment before, so the work since is repeated.
	Damaged bool

	items map[pipeline.ItemID]Entry
}

// An Entry is an unfinished WorkItem, and what is stored of it.
type Entry struct {
	Item  *pipeline.WorkItem
	State *pipeline.State
	// Kept is the sequence of the event's copy in the kept stream, or 0.
	Kept uint64
}

// Read adds up the checkpoints. It passes over strangers' messages.
func (j *Journal) Read(ctx context.Context) (*Recovery, error) {
	r := &Recovery{items: map[pipeline.ItemID]Entry{}}
	var before link
	// In version 1, what looks like a stranger's may be a checkpoint that is damaged.
	doubt := false
	for {
		m, err := j.stream.Next(ctx, j.subject, j.last+1)
		if errors.Is(err, jet.ErrGone) {
			return r, nil
		} else if err != nil {
			return nil, fmt.Errorf("read journal: %w", err)
		}
		c, err := j.checkpointIn(ctx, m)
		if err != nil {
			return nil, err
		}
		at := linkOf(m)
		switch {
		case c == nil && at.holder == "":
			doubt = before.holder == ""
		case c != nil && (c.Snapshot || r.Found && !r.Damaged && !doubt && at.follows(before)):
			r.apply(c)
			r.Found, r.Damaged, before, doubt = true, false, at, false
		default:
			r.Damaged = true
		}
		j.last = m.Sequence
	}
}

// checkpointIn returns nil if m holds none that can be read. One of a later
// version is an error, since passing over it would repeat that release's work.
func (j *Journal) checkpointIn(ctx context.Context, m jet.Message) (*Checkpoint, error) {
	data, err := j.stream.Body(ctx, m)
	if err != nil && !errors.Is(err, jet.ErrBlobLost) {
		return nil, fmt.Errorf("read journal: %w", err)
	}
	c, err := Decode(data)
	if err != nil && linkOf(m).holder != "" && len(data) > 0 && data[0] > checkpointVersion {
		return nil, fmt.Errorf("message %d of %s: %w", m.Sequence, layout.Waiting, err)
	}
	return c, nil
}

// Cursor returns the cursor of the journal as it is now, or 0.
func (j *Journal) Cursor(ctx context.Context) (uint64, error) {
	m, err := j.stream.Last(ctx, j.subject)
	if errors.Is(err, jet.ErrGone) {
		return 0, nil
	} else if err != nil {
		return 0, fmt.Errorf("read journal: %w", err)
	}
	if c, err := j.checkpointIn(ctx, m); err == nil && c != nil {
		return c.Cursor, nil
	}
	r, err := j.Read(ctx)
	if err != nil {
		return 0, err
	}
	return r.Cursor, nil
}

// InOrder returns the unfinished WorkItems in the order of arrival.
func (r *Recovery) InOrder() []Entry {
	return slices.SortedFunc(maps.Values(r.items), func(a, b Entry) int {
		return cmp.Compare(a.Item.Sequence, b.Item.Sequence)
	})
}
