package history

import (
	"context"

	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

// EraseEvents erases the events that a search finds, and then their kept
// copies. It tells found of each, which is all that a dry run does.
func (h *History) EraseEvents(ctx context.Context, search Search, dryRun bool, found func(*StoredEvent) error) error {
	for _, in := range []struct {
		stream jet.Stream
		prefix string
	}{{h.events, layout.EventPrefix}, {h.kept, layout.KeptPrefix}} {
		events, err := h.find(ctx, in.stream, in.prefix, search)
		if err != nil {
			return err
		}
		if err := events.scan(ctx, func(e *StoredEvent) error {
			if !dryRun {
				if err := in.stream.Erase(ctx, e.Sequence); err != nil {
					return err
				}
			}
			return found(e)
		}); err != nil {
			return err
		}
	}
	return nil
}

// EraseNotes erases the notes and sync states that a search selects, and counts
// them. Their neighbours are first stored anew.
func (h *History) EraseNotes(ctx context.Context, search NoteSearch, dryRun bool) (erased int, err error) {
	err = h.eachNotebook(ctx, search, func(m jet.Message, book *Notebook) error {
		selected, rest := search.split(book)
		n := len(selected.Notes) + len(selected.SyncStates)
		if n > 0 && !dryRun {
			if err := h.writeNotes(ctx, m.Subject, rest); err != nil {
				return err
			}
			if err := h.notes.Erase(ctx, m.Sequence); err != nil {
				return err
			}
		}
		erased += n
		return nil
	})
	return erased, err
}
