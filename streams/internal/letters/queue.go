// Package letters stores dead letters, groups them by cause, and keeps a
// bounded index of them.
package letters

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

// ErrUnreadable says that a message among the dead letters cannot be read as one.
var ErrUnreadable = errors.New("not a dead letter of this release of Sluice")

// A Queue is the stream of dead letters. It is safe for concurrent use.
type Queue struct {
	stream jet.Stream
	notes  NoteAdder
}

// A NoteAdder records in the history how letters ended.
type NoteAdder interface {
	AddNotes(ctx context.Context, notes []*pipeline.Note) error
}

// NewQueue returns the dead-letter queue.
func NewQueue(client *jet.Client, notes NoteAdder) *Queue {
	return &Queue{stream: client.Stream(layout.DLQ), notes: notes}
}

// A Failure is a dead letter, with the first WorkItem of the run that it ended.
type Failure struct {
	Sequence uint64
	Branch   string
	Letter   *pipeline.DeadLetter
}

// Write stores dead letters. It is safe to repeat.
func (q *Queue) Write(ctx context.Context, failures []Failure) error {
	messages := make([]*nats.Msg, len(failures))
	for i, f := range failures {
		data, err := pipeline.EncodeDeadLetter(f.Letter)
		if err != nil {
			return err
		}
		brief, err := json.Marshal(summarize(f, len(data)))
		if err != nil {
			return err
		}
		// The WorkItems' id, not the event's: a replay may die again. And after
		// a crash a larger group may die, with events that this letter lacks. The
		// event's id is in it too, since a damaged store may use a sequence twice.
		id := fmt.Sprintf("%d+%d/%s/%s",
			f.Sequence, len(f.Letter.Coalesced), f.Branch, pipeline.DigestOf(f.Letter.Envelope.ID))
		messages[i] = &nats.Msg{
			Subject: layout.DLQPrefix + f.Letter.Namespace, Data: data,
			Header: nats.Header{summaryHeader: {string(brief)}, jetstream.MsgIDHeader: {id}},
		}
	}
	return q.stream.PublishAll(ctx, messages)
}

// Newest returns the sequence of the last letter that was ever stored.
func (q *Queue) Newest(ctx context.Context) (uint64, error) {
	info, err := q.stream.Info(ctx)
	if err != nil {
		return 0, err
	}
	return info.State.LastSeq, nil
}

// Letter returns one whole dead letter, [jet.ErrGone] or [ErrUnreadable].
func (q *Queue) Letter(ctx context.Context, sequence uint64) (*pipeline.DeadLetter, error) {
	data, err := q.stream.Load(ctx, sequence)
	if errors.Is(err, jet.ErrBlobLost) {
		return nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	if err != nil {
		return nil, err
	}
	letter, err := pipeline.DecodeDeadLetter(data)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	return letter, nil
}

// Load returns the first of infos' letters, as many as make one batch. One that
// is gone or unreadable is nil.
func (q *Queue) Load(ctx context.Context, infos []Info) ([]*pipeline.DeadLetter, error) {
	n := 0
	for size := 0; n < min(len(infos), jet.MaxBatch) && size < jet.MaxBatchBytes; n++ {
		size += int(infos[n].Size)
	}
	letters := make([]*pipeline.DeadLetter, n)
	return letters, jet.Overlap(n, func(i int) (err error) {
		letters[i], err = q.Letter(ctx, infos[i].Sequence)
		if errors.Is(err, jet.ErrGone) || errors.Is(err, ErrUnreadable) {
			return nil
		}
		return err
	})
}

// Erase overwrites a dead letter, and leaves no note.
func (q *Queue) Erase(ctx context.Context, sequence uint64) error {
	return q.stream.Erase(ctx, sequence)
}
