package streams

import (
	"bytes"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/pipeline"
)

const (
	// Leaving the shortcut costs each partition a new follower, so it takes a
	// batch of minShortcut events to open it. It stays open while batches keep
	// coming, each within shortcutLull.
	minShortcut  = maxAtomicBatch / 5
	shortcutLull = 250 * time.Millisecond
	// maxParcels bounds what waits for one partition.
	maxParcels = 4
)

// A shortcut passes the events that this process has just stored to the
// partitions that it holds, which spares the server sending them back. It is
// free to drop any: a [feed] reads from the stream whatever it is not given.
// The zero value is ready for use.
type shortcut struct {
	mu        sync.Mutex
	takers    map[string]chan parcel // by subject
	openUntil time.Time
}

// A parcel is all of one partition's events from one sequence through another.
// The zero parcel says that the shortcut has closed.
type parcel struct {
	from, through uint64
	events        []pipeline.Event
}

// join returns the parcels for a subject, until leave is called.
func (s *shortcut) join(subject string) (_ <-chan parcel, leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.takers == nil {
		s.takers = map[string]chan parcel{}
	}
	parcels := make(chan parcel, maxParcels)
	s.takers[subject] = parcels
	return parcels, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.takers[subject] == parcels {
			delete(s.takers, subject)
		}
	}
}

// pass hands on a batch that was stored at consecutive sequences up to last.
func (s *shortcut) pass(batch []*nats.Msg, last uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if len(batch) < minShortcut && now.After(s.openUntil) {
		s.closeLocked()
		return
	}
	s.openUntil = now.Add(shortcutLull)
	first, events := last+1-uint64(len(batch)), map[string][]pipeline.Event{}
	for i, m := range batch {
		if s.takers[m.Subject] != nil {
			// A copy, since an event may wait for long after the batch's memory is used again.
			events[m.Subject] = append(events[m.Subject], pipeline.Event{Sequence: first + uint64(i), Data: bytes.Clone(m.Data)})
		}
	}
	for subject, taker := range s.takers {
		concur.Offer(taker, parcel{first, last, events[subject]})
	}
}

// close sends the partitions back to the stream, for events that were stored
// at sequences that are not known.
func (s *shortcut) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeLocked()
}

func (s *shortcut) closeLocked() {
	if s.openUntil.IsZero() {
		return
	}
	s.openUntil = time.Time{}
	for _, taker := range s.takers {
		concur.Offer(taker, parcel{})
	}
}
