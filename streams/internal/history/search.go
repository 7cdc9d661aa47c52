package history

import (
	"bytes"
	"context"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

// A Search selects events. A field that is zero selects all.
type Search struct {
	// Objects are found by the index.
	Objects      []pipeline.Digest
	Since, Until time.Time
	// Mentions is the value of a field that every wanted event has. Events
	// without it are not decoded.
	Mentions string
	Match    func(*pipeline.QueueEnvelope) bool
}

// A Range is the part of the history that a [Search] covers. It is fixed when
// it is made.
type Range struct {
	history *History
	span    jet.Span
	mention []byte
	match   func(*pipeline.QueueEnvelope) bool
	// These are empty unless the search names objects.
	partitions   []int
	fingerprints map[uint64]struct{}
}

// Find returns the range of a search.
func (h *History) Find(ctx context.Context, search Search) (Range, error) {
	return h.find(ctx, h.events, layout.EventPrefix, search)
}

func (h *History) find(ctx context.Context, stream jet.Stream, prefix string, search Search) (_ Range, err error) {
	r := Range{
		history: h, match: search.Match,
		partitions: h.layout.PartitionsOf(search.Objects...), fingerprints: map[uint64]struct{}{},
	}
	for _, object := range search.Objects {
		r.fingerprints[fingerprint(object)] = struct{}{}
	}
	if search.Mentions != "" {
		r.mention = gjson.AppendJSONString([]byte(":"), search.Mentions)
	}
	subjects := []string{prefix + "*"}
	if n := len(r.partitions); n > 0 && n <= h.layout.Partitions/2 { // each subject costs a request
		subjects = h.layout.Subjects(prefix, r.partitions)
	}
	r.span, err = stream.SpanSince(ctx, subjects, search.Since)
	if err == nil && !search.Until.IsZero() {
		r.span, err = r.span.Before(ctx, search.Until)
	}
	return r, err
}

// Bounds returns the first and the last sequence.
func (r Range) Bounds() (from, through uint64) { return r.span.From, r.span.Through }

// Within narrows r.
func (r Range) Within(from, through uint64) Range {
	r.span.From, r.span.Through = max(from, r.span.From), min(through, r.span.Through)
	return r
}

// Next returns the same search's range from the end of r through a later sequence.
func (r Range) Next(through uint64) Range {
	r.span.From, r.span.Through = r.span.Through+1, max(through, r.span.Through)
	return r
}

// Each visits the events that match, oldest first; in a search for objects, each
// object's oldest first. What cannot be decoded is left out, since it is a dead letter.
func (r Range) Each(ctx context.Context, visit func(*StoredEvent) error) error {
	if len(r.partitions) == 0 || r.span.Through <= r.span.From+minIndexedSpan {
		return r.scan(ctx, visit)
	}
	for _, partition := range r.partitions {
		if err := r.eachByIndex(ctx, partition, visit); err != nil {
			return err
		}
	}
	return nil
}

func (r Range) scan(ctx context.Context, visit func(*StoredEvent) error) error {
	return r.span.ScanBodies(ctx, func(m jet.Message, body []byte) error {
		if !bytes.Contains(body, r.mention) {
			return nil
		}
		if e, err := decodeEvent(m, body); err == nil && r.wants(e) {
			return visit(e)
		}
		return nil
	})
}

func (r Range) wants(e *StoredEvent) bool {
	if len(r.fingerprints) > 0 {
		if _, wanted := r.fingerprints[fingerprint(e.Key())]; !wanted {
			return false
		}
	}
	return r.match == nil || r.match(&e.QueueEnvelope)
}
