package history

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

const notebookVersion = 1

// A Notebook is one message of the notes stream: a checkpoint's outcomes.
// After a crash an event may have several notes, of which the last counts.
type Notebook struct {
	Version    int                   `json:"v"`
	SyncStates []*pipeline.SyncState `json:"syncStates,omitempty"`
	Notes      []*pipeline.Note      `json:"notes,omitempty"`
	// Place is the sequence that it first had, if an erasure has stored it anew.
	Place uint64 `json:"place,omitempty"`
}

// WriteNotes stores a checkpoint's outcomes, if it has any.
func (h *History) WriteNotes(ctx context.Context, partition int, book Notebook) error {
	return h.writeNotes(ctx, layout.Subject(layout.NotePrefix, partition), book)
}

func (h *History) writeNotes(ctx context.Context, subject string, book Notebook) error {
	if len(book.Notes)+len(book.SyncStates) == 0 {
		return nil
	}
	book.Version = notebookVersion
	data, err := json.Marshal(book)
	if err == nil {
		_, err = h.notes.Publish(ctx, &nats.Msg{Subject: subject, Data: data})
	}
	if err != nil {
		return fmt.Errorf("write notes: %w", err)
	}
	return nil
}

// NoteOf returns the note on WorkItems that ended as a dead letter.
func NoteOf(items []*pipeline.WorkItem, letter *pipeline.DeadLetter) *pipeline.Note {
	note := &pipeline.Note{
		Object: items[0].Object, Namespace: letter.Namespace, EventKind: letter.Envelope.EventKind,
		Flow: letter.Flow, Branch: letter.Branch,
		Outcome: pipeline.Dead, Detail: string(letter.Reason), Attempts: letter.Attempts, At: letter.FailedAt,
	}
	for _, item := range items {
		note.Sequences = append(note.Sequences, item.Sequence)
	}
	return note
}

// A NoteSearch selects notes and sync states. It may yield more than it must.
type NoteSearch struct {
	Partitions []int
	Since      time.Time
	// Each that is wanted is a note on one of Objects, or has one of Mentions
	// as a value.
	Objects  []pipeline.Digest
	Mentions []string
}

// Notes returns the notes and sync states that keep takes, oldest first.
func (h *History) Notes(ctx context.Context, search NoteSearch, keep func(*pipeline.Note) bool, keepState func(*pipeline.SyncState) bool) ([]*pipeline.Note, []*pipeline.SyncState, error) {
	var books []*Notebook
	err := h.eachNotebook(ctx, search, func(_ jet.Message, book *Notebook) error {
		book.Notes = slices.DeleteFunc(book.Notes, func(note *pipeline.Note) bool { return !keep(note) })
		book.SyncStates = slices.DeleteFunc(book.SyncStates, func(state *pipeline.SyncState) bool { return !keepState(state) })
		books = append(books, book)
		return nil
	})
	slices.SortStableFunc(books, func(a, b *Notebook) int { return cmp.Compare(a.Place, b.Place) })
	var all Notebook
	for _, book := range books {
		all.Notes, all.SyncStates = append(all.Notes, book.Notes...), append(all.SyncStates, book.SyncStates...)
	}
	return all.Notes, all.SyncStates, err
}

func (h *History) eachNotebook(ctx context.Context, search NoteSearch, visit func(jet.Message, *Notebook) error) error {
	sp, err := h.notes.SpanSince(ctx, h.layout.Subjects(layout.NotePrefix, search.Partitions), search.Since)
	if err != nil {
		return err
	}
	var anywhere [][]byte
	for _, text := range search.Mentions {
		mention, _ := json.Marshal(text) // a string always encodes
		anywhere = append(anywhere, mention)
	}
	bySubject := map[string][][]byte{}
	for _, object := range search.Objects {
		subject := layout.Subject(layout.NotePrefix, h.layout.PartitionOf(object))
		bySubject[subject] = append(bySubject[subject], []byte(object.String()))
	}
	return sp.ScanBodies(ctx, func(d jet.Message, body []byte) error {
		if !slices.ContainsFunc(slices.Concat(anywhere, bySubject[d.Subject]), func(mention []byte) bool { return bytes.Contains(body, mention) }) {
			return nil
		}
		book := &Notebook{Place: d.Sequence}
		err := json.Unmarshal(body, book)
		if err = cmp.Or(pipeline.CheckVersion("the notebook", book.Version, notebookVersion), err); err != nil {
			return fmt.Errorf("message %d of %s: %w", d.Sequence, layout.Notes, err)
		}
		return visit(d, book)
	})
}

// AddNotes adds an operator's notes to the history.
func (h *History) AddNotes(ctx context.Context, notes []*pipeline.Note) error {
	books := make([]Notebook, h.layout.Partitions)
	for _, note := range notes {
		book := &books[h.layout.PartitionOf(note.Object)]
		book.Notes = append(book.Notes, note)
	}
	return jet.Overlap(len(books), func(partition int) error {
		return h.WriteNotes(ctx, partition, books[partition])
	})
}
