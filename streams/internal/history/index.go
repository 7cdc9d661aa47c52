package history

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

// The index says which object each event is about, so that an object's history
// can be found without reading everyone's. A partition's holder writes it in
// pages, beside the notes. It is only a short cut: what no page covers, such as
// the newest events or those before a crash, is scanned.
const (
	indexVersion = 1
	pageEntries  = 2048
	// A span shorter than this is scanned sooner than its index is found.
	minIndexedSpan = 4 * pageEntries
	// With more hits than this in a page, one scan beats loading each.
	maxPageHits = 64
)

// An indexPage lists all of a partition's events from one sequence through
// another. It is stored as a version byte and big-endian numbers.
type indexPage struct {
	from, through uint64
	entries       []IndexEntry
}

// An IndexEntry is one event in the index.
type IndexEntry struct{ fingerprint, sequence, arrival uint64 }

// EntryOf returns the entry of an event that has been planned.
func EntryOf(e *pipeline.Event) IndexEntry {
	return IndexEntry{fingerprint(e.Object), e.Sequence, e.Arrival}
}

// fingerprint is the half of a key that does not choose its partition.
func fingerprint(object pipeline.Digest) uint64 { return binary.BigEndian.Uint64(object[8:]) }

func (p *indexPage) encode() []byte {
	put := binary.BigEndian.AppendUint64
	data := put(put([]byte{indexVersion}, p.from), p.through)
	for _, e := range p.entries {
		data = put(put(put(data, e.fingerprint), e.sequence), e.arrival)
	}
	return data
}

func decodeIndexPage(data []byte) (*indexPage, error) {
	const headSize, entrySize = 17, 24
	if len(data) > 0 {
		if err := pipeline.CheckVersion("the index page", int(data[0]), indexVersion); err != nil {
			return nil, err
		}
	}
	if len(data) < headSize || (len(data)-headSize)%entrySize != 0 {
		return nil, errors.New("the index page is damaged")
	}
	get := binary.BigEndian.Uint64
	p := &indexPage{from: get(data[1:]), through: get(data[9:])}
	for rest := data[headSize:]; len(rest) > 0; rest = rest[entrySize:] {
		p.entries = append(p.entries, IndexEntry{get(rest), get(rest[8:]), get(rest[16:])})
	}
	return p, nil
}

// An IndexWriter writes one partition's pages. It is for one goroutine.
type IndexWriter struct {
	notes   jet.Stream
	subject string
	page    indexPage
}

// IndexWriter returns a writer for a partition's events after a sequence.
func (h *History) IndexWriter(partition int, after uint64) *IndexWriter {
	subject := layout.Subject(layout.IndexPrefix, partition)
	return &IndexWriter{notes: h.notes, subject: subject, page: indexPage{from: after + 1}}
}

// Add puts claimed events on the open page, which then covers all through a
// sequence. It writes the page once it is full, or if it is the holder's last.
// A page that cannot be written is dropped.
func (w *IndexWriter) Add(ctx context.Context, claimed []IndexEntry, through uint64, last bool) error {
	w.page.entries, w.page.through = append(w.page.entries, claimed...), through
	if n := len(w.page.entries); n == 0 || n < pageEntries && !last {
		return nil
	}
	_, err := w.notes.Publish(ctx, &nats.Msg{Subject: w.subject, Data: w.page.encode()})
	w.page = indexPage{from: through + 1, entries: w.page.entries[:0]}
	return err
}

// walkIndex goes through one partition's part of st in order. It offers each
// page's entries to use, and has visit see the events that no page covers, or
// whose page use declines.
func (st Stretch) walkIndex(ctx context.Context, partition int, use func([]IndexEntry) (bool, error), visit func(*StoredEvent) error) error {
	st.span.Subjects = []string{layout.Subject(layout.EventPrefix, partition)}
	notes, err := st.history.notes.Info(ctx)
	if err != nil {
		return err
	}
	pages := jet.Span{
		Stream: st.history.notes, Subjects: []string{layout.Subject(layout.IndexPrefix, partition)},
		From: 1, Through: notes.State.LastSeq,
	}
	if err := pages.ScanBodies(ctx, func(d jet.Message, body []byte) error {
		page, err := decodeIndexPage(body)
		if err != nil {
			return fmt.Errorf("message %d of %s: %w", d.Sequence, layout.Notes, err)
		}
		// Pages overlap where a successor claimed events again.
		from, through := st.Within(page.from, page.through).Bounds()
		if from > through {
			return nil
		}
		entries := slices.DeleteFunc(page.entries, func(e IndexEntry) bool { return e.sequence < from || e.sequence > through })
		if err := st.Within(0, from-1).scan(ctx, visit); err != nil {
			return err
		}
		st.span.From = from
		used, err := use(entries)
		if used {
			st.span.From = through + 1
		}
		return err
	}); err != nil {
		return err
	}
	return st.scan(ctx, visit)
}

func (st Stretch) worthIndex() bool { return st.span.Through > st.span.From+minIndexedSpan }

// eachOfObject is [Stretch.Each] by the index.
func (st Stretch) eachOfObject(ctx context.Context, object pipeline.Digest, visit func(*StoredEvent) error) error {
	return st.walkIndex(ctx, st.history.layout.PartitionOf(object), func(entries []IndexEntry) (bool, error) {
		hits := slices.DeleteFunc(entries, func(e IndexEntry) bool { return e.fingerprint != fingerprint(object) })
		if len(hits) > maxPageHits {
			return false, nil
		}
		for _, hit := range hits {
			e, err := st.history.Event(ctx, hit.sequence)
			if err == nil && st.search.wants(&e.QueueEnvelope) {
				err = visit(e)
			}
			if err != nil && !errors.Is(err, jet.ErrGone) {
				return false, err
			}
		}
		return true, nil
	}, visit)
}
