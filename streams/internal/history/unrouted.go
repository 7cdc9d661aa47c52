package history

import (
	"bytes"
	"context"
	"math"
	"time"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

// Each event has one mark. Those from firstKind on stand for a Kind.
type mark uint16

const (
	unmarked mark = iota
	// replayed is final, since an erasure may store an older note anew.
	replayed
	firstKind
)

const markPage = 1024

// Unrouted counts the events of the history that ended unrouted, and have not
// been replayed. It follows the notes, and takes at most two bytes for each
// event of the history. It is safe for concurrent use.
type Unrouted struct {
	history *History
	// ledger holds the one ledger. Whoever takes it out brings it up to date,
	// and the others wait their turn.
	ledger chan *unroutedLedger
}

// An UnroutedCount is one [Kind]'s.
type UnroutedCount struct {
	Events int
	// Last is when the newest one ended.
	Last time.Time
}

// An unroutedLedger marks each event, so that a note which a crash has repeated
// counts once, and trimmed events can be taken off.
type unroutedLedger struct {
	// These are of the notes stream, as far as it has been read.
	created time.Time
	through uint64
	erased  int

	oldest uint64 // event
	marks  map[uint64]*[markPage]mark
	kinds  map[Kind]mark
	counts map[mark]UnroutedCount
}

// Unrouted returns a count that is empty until it is first used.
func (h *History) Unrouted() *Unrouted {
	u := &Unrouted{history: h, ledger: make(chan *unroutedLedger, 1)}
	u.ledger <- &unroutedLedger{}
	return u
}

// Refresh takes in the notes that have been written since, as Counts does.
func (u *Unrouted) Refresh(ctx context.Context) error {
	_, err := u.Counts(ctx)
	return err
}

// Counts returns the counts as they are now. Past a thousand kinds, further
// ones count under their namespace with no kind.
func (u *Unrouted) Counts(ctx context.Context) (map[Kind]UnroutedCount, error) {
	var l *unroutedLedger
	select {
	case l = <-u.ledger:
		defer func() { u.ledger <- l }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if err := l.catchUp(ctx, u.history); err != nil {
		return nil, err
	}
	counts := map[Kind]UnroutedCount{}
	for kind, m := range l.kinds {
		if l.counts[m].Events > 0 {
			counts[kind] = l.counts[m]
		}
	}
	return counts, nil
}

func (l *unroutedLedger) catchUp(ctx context.Context, h *History) error {
	oldest, _, err := h.Bounds(ctx)
	if err != nil {
		return err
	}
	notes, err := h.notes.Info(ctx)
	if err != nil {
		return err
	}
	// Only reading anew tells which notes an erasure has taken.
	if !notes.Created.Equal(l.created) || notes.State.NumDeleted > l.erased {
		*l = unroutedLedger{
			created: notes.Created,
			marks:   map[uint64]*[markPage]mark{}, kinds: map[Kind]mark{}, counts: map[mark]UnroutedCount{},
		}
	}
	l.erased = notes.State.NumDeleted
	l.trim(oldest)
	span := jet.Span{
		Stream: h.notes, Subjects: []string{layout.NotePrefix + "*"}, From: l.through + 1, Through: notes.State.LastSeq,
	}
	if err := span.ScanBodies(ctx, func(m jet.Message, body []byte) error {
		l.read(m, body)
		l.through = m.Sequence
		return nil
	}); err != nil {
		return err
	}
	l.through = span.Through
	return nil
}

func (l *unroutedLedger) read(m jet.Message, body []byte) {
	// The note on a replay says that the event "was unrouted".
	if !bytes.Contains(body, []byte(pipeline.Unrouted)) {
		return
	}
	book, err := decodeNotebook(m, body)
	if err != nil {
		return // a count must not fail while a later release runs beside this one
	}
	for _, note := range book.Notes {
		switch {
		case note == nil:
		case note.Outcome == pipeline.Unrouted:
			l.set(note, l.markOf(Kind{note.Namespace, note.EventKind}))
		case note.Outcome == pipeline.Replayed:
			l.set(note, replayed)
		}
	}
}

func (l *unroutedLedger) markOf(kind Kind) mark {
	if _, known := l.kinds[kind]; !known && len(l.kinds) >= maxKinds {
		kind.EventKind = ""
	}
	if _, known := l.kinds[kind]; !known && len(l.kinds) < math.MaxUint16-int(firstKind) {
		l.kinds[kind] = firstKind + mark(len(l.kinds))
	}
	return l.kinds[kind]
}

func (l *unroutedLedger) set(note *pipeline.Note, to mark) {
	for _, sequence := range note.Sequences {
		if sequence < l.oldest {
			continue
		}
		page := l.marks[sequence/markPage]
		if page == nil {
			page = new([markPage]mark)
			l.marks[sequence/markPage] = page
		}
		if at := &page[sequence%markPage]; *at != replayed {
			l.clear(at)
			*at, l.counts[to] = to, UnroutedCount{Events: l.counts[to].Events + 1, Last: note.At}
		}
	}
}

func (l *unroutedLedger) clear(at *mark) {
	if *at != unmarked {
		count := l.counts[*at]
		count.Events--
		l.counts[*at], *at = count, unmarked
	}
}

// trim takes off the events before a sequence.
func (l *unroutedLedger) trim(oldest uint64) {
	if oldest <= l.oldest {
		return
	}
	l.oldest = oldest
	for number, page := range l.marks {
		first := number * markPage
		for i := 0; i < markPage && first+uint64(i) < oldest; i++ {
			l.clear(&page[i])
		}
		if first+markPage <= oldest {
			delete(l.marks, number)
		}
	}
}
