package stats

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/pipeline"
)

const (
	// watchFor is how long a watch lasts after it was last read.
	watchFor   = 10 * time.Second
	maxWatches = 32
	// maxEntries is how many a watch holds between two reads.
	maxEntries = 250
)

const (
	// Refused is the outcome of a webhook that was not accepted.
	Refused pipeline.Outcome = "refused"
	// Repeat is the outcome of an event that was dropped, since its id was known.
	Repeat pipeline.Outcome = "repeat"
)

// An Entry is one try of one event, one refused webhook, or one dropped repeat.
type Entry struct {
	At         time.Time        `json:"at"`
	Namespace  string           `json:"namespace"`
	Account    string           `json:"account,omitempty"`
	Flow       string           `json:"flow,omitempty"`
	ID         string           `json:"id,omitempty"`
	EventKind  string           `json:"eventKind,omitempty"`
	ObjectKind string           `json:"objectKind,omitempty"`
	SourceID   string           `json:"sourceId,omitempty"`
	Outcome    pipeline.Outcome `json:"outcome"`
	Attempt    int              `json:"attempt,omitempty"`
	Millis     int64            `json:"millis"`
	Error      string           `json:"error,omitempty"`
}

// A feed collects entries for those who watch, and costs one atomic load while
// nobody does. The zero value is ready.
type feed struct {
	active atomic.Bool

	mu      sync.Mutex
	watches map[string]*watch
}

type watch struct {
	wants   func(Entry) bool
	until   time.Time
	entries []Entry
	dropped int
}

// Read returns what a watch has collected since it was last read, and how many
// entries it had no room for. It collects those that wants takes from now on.
func (f *feed) Read(id string, wants func(Entry) bool, now time.Time) (entries []Entry, dropped int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.expire(now)
	if old := f.watches[id]; old != nil {
		entries, dropped = old.entries, old.dropped
	} else if len(f.watches) == maxWatches {
		// The one that was read longest ago has most likely lost its reader.
		delete(f.watches, slices.MinFunc(slices.Collect(maps.Keys(f.watches)), func(a, b string) int {
			return f.watches[a].until.Compare(f.watches[b].until)
		}))
	} else if f.watches == nil {
		f.watches = map[string]*watch{}
	}
	f.watches[id] = &watch{wants: wants, until: now.Add(watchFor)}
	f.active.Store(true)
	return entries, dropped
}

func (f *feed) watched() bool { return f.active.Load() }

func (f *feed) expire(now time.Time) {
	maps.DeleteFunc(f.watches, func(_ string, w *watch) bool { return now.After(w.until) })
	f.active.Store(len(f.watches) > 0)
}

func (f *feed) offer(e Entry, cause error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.expire(e.At)
	for _, w := range f.watches {
		switch {
		case !w.wants(e):
		case len(w.entries) == maxEntries:
			w.dropped++
		default:
			w.entries = append(w.entries, e.owned(cause))
		}
	}
}

// owned returns e with its error, and without a hold on its event's memory.
func (e Entry) owned(cause error) Entry {
	for _, text := range []*string{&e.Namespace, &e.Account, &e.ID, &e.EventKind, &e.ObjectKind, &e.SourceID} {
		*text = strings.Clone(*text)
	}
	if cause != nil {
		e.Error = pipeline.Brief(cause.Error())
	}
	return e
}
