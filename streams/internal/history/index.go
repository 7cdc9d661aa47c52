package history

import (
	"context"
	"encoding/binary"
	"errors"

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

// eachByIndex visits one partition's part of r in order. It loads the events
// that the pages point to, and scans what they do not cover.
func (r Range) eachByIndex(ctx context.Context, partition int, visit func(*StoredEvent) error) error {
	r.span.Subjects = []string{layout.Subject(layout.EventPrefix, partition)}
	pages, err := r.history.notesAfter(ctx, []string{layout.Subject(layout.IndexPrefix, partition)}, r.span.From, 0)
	if err != nil {
		return err
	}
	if err := pages.ScanBodies(ctx, func(_ jet.Message, body []byte) error {
		page, err := decodeIndexPage(body)
		if err != nil {
			return nil //nolint:nilerr // what it would have covered is scanned
		}
		// Pages overlap where a successor claimed events again.
		from, through := r.Within(page.from, page.through).Bounds()
		var hits []uint64
		for _, e := range page.entries {
			if _, wanted := r.fingerprints[e.fingerprint]; wanted && from <= e.sequence && e.sequence <= through {
				hits = append(hits, e.sequence)
			}
		}
		if from > through || len(hits) > maxPageHits {
			return nil
		}
		if err := r.Within(0, from-1).scan(ctx, visit); err != nil {
			return err
		}
		r.span.From = through + 1
		return r.visitAt(ctx, hits, visit)
	}); err != nil {
		return err
	}
	return r.scan(ctx, visit)
}

func (r Range) visitAt(ctx context.Context, sequences []uint64, visit func(*StoredEvent) error) error {
	for _, sequence := range sequences {
		e, err := r.history.Event(ctx, sequence)
		if err == nil && r.wants(e) {
			err = visit(e)
		}
		if err != nil && !errors.Is(err, jet.ErrGone) {
			return err
		}
	}
	return nil
}
