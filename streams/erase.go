package streams

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/pipeline"
)

// EmptyInbox waits until what the inbox holds now has become events, and
// removes it there.
func (s *Store) EmptyInbox(ctx context.Context) error {
	inbox, err := s.streamInfo(ctx, inboxStream)
	if err != nil || inbox.State.Msgs == 0 {
		return err
	}
	var before uint64
	for movedAt := time.Now(); time.Since(movedAt) < 2*evictAfter; {
		moved, err := s.inboxMoved(ctx)
		switch {
		case err != nil:
			return err
		case moved >= inbox.State.LastSeq:
			return s.purge(ctx, inboxStream, "", moved+1)
		case moved > before:
			before, movedAt = moved, time.Now()
		}
		concur.Sleep(ctx, retryPause)
	}
	return errors.New("the inbox holds input that no ingest process is reading")
}

// EraseEvents erases the events that a search finds, and then their kept
// copies. It first tells found of each, which is all that a dry run does.
func (s *Store) EraseEvents(ctx context.Context, search Search, dryRun bool, found func(*StoredEvent)) error {
	for _, in := range [][2]string{{eventsStream, eventPrefix}, {keptStream, keptPrefix}} {
		sp, _, err := s.spanSince(ctx, in[0], in[1], search.Partitions, time.Time{})
		if err != nil {
			return err
		}
		if err := (Stretch{s, search, sp}).Each(ctx, func(e *StoredEvent) error {
			if found(e); dryRun {
				return nil
			}
			return s.erase(ctx, sp.stream, e.Sequence)
		}); err != nil {
			return err
		}
	}
	return nil
}

// EraseLetter erases a dead letter and leaves no note.
func (s *Store) EraseLetter(ctx context.Context, sequence uint64) error {
	return s.erase(ctx, dlqStream, sequence)
}

// EraseNotes erases the notes and sync states that match, and counts them.
// Their neighbours are first stored anew.
func (s *Store) EraseNotes(ctx context.Context, search NoteSearch, dryRun bool, match func(*pipeline.Note) bool, matchState func(*pipeline.SyncState) bool) (erased int, err error) {
	err = s.eachNotebook(ctx, search, func(d delivery, book *notebook) error {
		n := len(book.Notes) + len(book.SyncStates)
		book.Notes, book.SyncStates = slices.DeleteFunc(book.Notes, match), slices.DeleteFunc(book.SyncStates, matchState)
		if n -= len(book.Notes) + len(book.SyncStates); n == 0 || dryRun {
			erased += n
			return nil
		}
		if err := s.writeNotes(ctx, d.Subject(), *book); err != nil {
			return err
		}
		erased += n
		return s.erase(ctx, notesStream, d.sequence)
	})
	return erased, err
}

// erase has the server overwrite a message, and deletes its blob.
func (s *Store) erase(ctx context.Context, stream string, sequence uint64) error {
	m, err := s.askLeader(ctx, stream, getRequest{Sequence: sequence})
	if errors.Is(err, ErrGone) {
		return nil
	} else if err != nil {
		return err
	}
	if err := s.deleteMessage(ctx, stream, deleteRequest{Sequence: sequence}); err != nil {
		return err
	}
	if name := m.Header.Get(blobHeader); name != "" {
		return s.dropBlob(ctx, name)
	}
	return nil
}
