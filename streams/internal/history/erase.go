package history

import (
	"context"
	"slices"
	"time"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

// EraseEvents erases the events that a search finds, and then their kept
// copies. It first tells found of each, which is all that a dry run does.
func (h *History) EraseEvents(ctx context.Context, search Search, dryRun bool, found func(*StoredEvent)) error {
	for _, in := range []struct {
		stream jet.Stream
		prefix string
	}{{h.events, layout.EventPrefix}, {h.kept, layout.KeptPrefix}} {
		sp, err := in.stream.SpanSince(ctx, h.layout.Subjects(in.prefix, search.Partitions), time.Time{})
		if err != nil {
			return err
		}
		if err := (Stretch{h, search, sp}).Each(ctx, func(e *StoredEvent) error {
			if found(e); dryRun {
				return nil
			}
			return in.stream.Erase(ctx, e.Sequence)
		}); err != nil {
			return err
		}
	}
	return nil
}

// EraseNotes erases the notes and sync states that match, and counts them.
// Their neighbours are first stored anew.
func (h *History) EraseNotes(ctx context.Context, search NoteSearch, dryRun bool, match func(*pipeline.Note) bool, matchState func(*pipeline.SyncState) bool) (erased int, err error) {
	err = h.eachNotebook(ctx, search, func(d jet.Message, book *Notebook) error {
		n := len(book.Notes) + len(book.SyncStates)
		book.Notes, book.SyncStates = slices.DeleteFunc(book.Notes, match), slices.DeleteFunc(book.SyncStates, matchState)
		if n -= len(book.Notes) + len(book.SyncStates); n == 0 || dryRun {
			erased += n
			return nil
		}
		if err := h.writeNotes(ctx, d.Subject, *book); err != nil {
			return err
		}
		erased += n
		return h.notes.Erase(ctx, d.Sequence)
	})
	return erased, err
}
