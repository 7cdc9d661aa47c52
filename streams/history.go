package streams

import (
	"bytes"
	"context"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/pipeline"
)

// A StoredEvent is an event of the history.
type StoredEvent struct {
	Sequence uint64
	// Stored is by the server's clock.
	Stored time.Time
	pipeline.QueueEnvelope
}

// Arrival returns the sequence of the event's first arrival.
func (e *StoredEvent) Arrival() uint64 {
	if e.Replay != nil {
		return e.Replay.Of
	}
	return e.Sequence
}

// A Search selects events. A field that is zero selects all.
type Search struct {
	// Object narrows it to one object, by the index.
	Object       pipeline.Digest
	Partitions   []int
	Since, Until time.Time
	// Mentions is the value of a field that every wanted event has. Events
	// without it are not decoded.
	Mentions string
	Match    func(*pipeline.QueueEnvelope) bool
}

func (s Search) wants(e *pipeline.QueueEnvelope) bool {
	return (s.Match == nil || s.Match(e)) && (s.Object == pipeline.Digest{} || e.Key() == s.Object)
}

// A Stretch is the part of the history that a [Search] covers. It is fixed
// when it is made.
type Stretch struct {
	store  *Store
	search Search
	span   span
}

// Stretch finds the bounds of a search.
func (s *Store) Stretch(ctx context.Context, search Search) (Stretch, error) {
	if search.Object != (pipeline.Digest{}) {
		search.Partitions = s.layout.PartitionsOf(search.Object)
	}
	sp, info, err := s.spanSince(ctx, eventsStream, eventPrefix, search.Partitions, search.Since)
	if err == nil && !search.Until.IsZero() {
		sp.through, err = s.sequenceAt(ctx, info, search.Until)
		sp.through--
	}
	return Stretch{s, search, sp}, err
}

// Bounds returns the first and the last sequence.
func (st Stretch) Bounds() (from, through uint64) { return st.span.from, st.span.through }

// Within narrows st.
func (st Stretch) Within(from, through uint64) Stretch {
	st.span.from, st.span.through = max(from, st.span.from), min(through, st.span.through)
	return st
}

// Each visits the events that match, oldest first. What cannot be decoded is
// left out, since it is a dead letter.
func (st Stretch) Each(ctx context.Context, visit func(*StoredEvent) error) error {
	if st.search.Object != (pipeline.Digest{}) && st.span.stream == eventsStream && st.worthIndex() {
		return st.eachOfObject(ctx, st.search.Object, visit)
	}
	return st.scan(ctx, visit)
}

func (st Stretch) scan(ctx context.Context, visit func(*StoredEvent) error) error {
	var mention []byte
	if st.search.Mentions != "" {
		mention = gjson.AppendJSONString([]byte(":"), st.search.Mentions)
	}
	return st.store.scanBodies(ctx, st.span, func(d delivery, body []byte) error {
		if !bytes.Contains(body, mention) {
			return nil
		}
		e, err := pipeline.DecodeQueueEnvelope(body)
		if wanted := err == nil && st.search.wants(&e); !wanted {
			return nil
		}
		return visit(&StoredEvent{d.sequence, d.stored, e})
	})
}

// Event returns one event, or [ErrGone].
func (s *Store) Event(ctx context.Context, sequence uint64) (*StoredEvent, error) {
	return s.eventIn(ctx, eventsStream, sequence)
}

// KeptEvent returns the event of a WorkItem that has outlived the history.
func (s *Store) KeptEvent(ctx context.Context, item Unfinished) (*StoredEvent, error) {
	e, err := s.eventIn(ctx, keptStream, item.Kept)
	if err == nil {
		e.Sequence = item.Sequence
	}
	return e, err
}

func (s *Store) eventIn(ctx context.Context, stream string, sequence uint64) (*StoredEvent, error) {
	m, err := s.askLeader(ctx, stream, getRequest{Sequence: sequence})
	if err != nil {
		return nil, err
	}
	body, err := s.body(ctx, m.Header, m.Data)
	if err != nil {
		return nil, err
	}
	e, err := pipeline.DecodeQueueEnvelope(body)
	return &StoredEvent{sequence, m.Time, e}, err
}
