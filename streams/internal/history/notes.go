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
	// Routings are stored beside it, where they can be found without it.
	Routings []Routing `json:"-"`
	// Place is the sequence that it first had, if an erasure has stored it anew.
	Place uint64 `json:"place,omitempty"`
}

// WriteNotes stores a checkpoint's outcomes, if it has any.
func (h *History) WriteNotes(ctx context.Context, partition int, book Notebook) error {
	if err := h.writeRoutings(ctx, partition, book.Routings); err != nil {
		return err
	}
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

// A NoteSearch selects notes and sync states.
type NoteSearch struct {
	Partitions []int
	Since      time.Time
	// Each that is wanted is a note on one of Objects, or has one of Mentions as
	// a value. Notebooks without any such are not decoded.
	Objects  []pipeline.Digest
	Mentions []string
	// Note and SyncState have the last word. One that is nil selects none.
	Note      func(*pipeline.Note) bool
	SyncState func(*pipeline.SyncState) bool
}

// split returns the part of a notebook that s selects, and the rest.
func (s NoteSearch) split(book *Notebook) (selected, rest Notebook) {
	selected.Place, rest.Place = book.Place, book.Place
	selected.Notes, rest.Notes = split(book.Notes, s.Note)
	selected.SyncStates, rest.SyncStates = split(book.SyncStates, s.SyncState)
	return selected, rest
}

func split[T any](all []*T, selects func(*T) bool) (selected, rest []*T) {
	for _, one := range all {
		switch {
		case one == nil:
		case selects != nil && selects(one):
			selected = append(selected, one)
		default:
			rest = append(rest, one)
		}
	}
	return selected, rest
}

// Notes returns the notes and sync states that a search selects, oldest first.
func (h *History) Notes(ctx context.Context, search NoteSearch) (Notebook, error) {
	var books []Notebook
	err := h.eachNotebook(ctx, search, func(_ jet.Message, book *Notebook) error {
		selected, _ := search.split(book)
		books = append(books, selected)
		return nil
	})
	slices.SortStableFunc(books, func(a, b Notebook) int { return cmp.Compare(a.Place, b.Place) })
	var all Notebook
	for _, book := range books {
		all.Notes, all.SyncStates = append(all.Notes, book.Notes...), append(all.SyncStates, book.SyncStates...)
	}
	return all, err
}

func (h *History) eachNotebook(ctx context.Context, search NoteSearch, visit func(jet.Message, *Notebook) error) error {
	span, err := h.notes.SpanSince(ctx, h.layout.Subjects(layout.NotePrefix, search.Partitions), search.Since)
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
	return span.ScanBodies(ctx, func(m jet.Message, body []byte) error {
		mentioned := func(mention []byte) bool { return bytes.Contains(body, mention) }
		if !slices.ContainsFunc(anywhere, mentioned) && !slices.ContainsFunc(bySubject[m.Subject], mentioned) {
			return nil
		}
		book, err := decodeNotebook(m, body)
		if err != nil {
			return err
		}
		return visit(m, book)
	})
}

// decodeNotebook refuses a later release's, and takes a stranger's message for
// an empty one.
func decodeNotebook(m jet.Message, body []byte) (*Notebook, error) {
	book := &Notebook{Place: m.Sequence}
	err := json.Unmarshal(body, book)
	if book.Version > notebookVersion {
		err := pipeline.CheckVersion("the notebook", book.Version, notebookVersion)
		return nil, fmt.Errorf("message %d of %s: %w", m.Sequence, layout.Notes, err)
	}
	if err != nil || book.Version != notebookVersion {
		return &Notebook{}, nil //nolint:nilerr // it must not block the notes behind it
	}
	return book, nil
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
