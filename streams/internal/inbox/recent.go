package inbox

import (
	"time"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/layout"
)

const recentIDs = 1 << 16

// recentEvents remembers the ids of at least the last recentIDs events, for no
// longer than the events stream does. The zero value knows none.
type recentEvents struct {
	newer, older           map[pipeline.Digest]struct{}
	newerSince, olderSince time.Time
}

// age forgets what is too old or too many. It must come before the first add.
func (r *recentEvents) age(now time.Time) {
	switch {
	case now.Sub(r.olderSince) > layout.RepeatWindow:
		*r = recentEvents{newer: map[pipeline.Digest]struct{}{}, newerSince: now, olderSince: now}
	case len(r.newer) > recentIDs:
		*r = recentEvents{newer: make(map[pipeline.Digest]struct{}, len(r.newer)), older: r.newer, newerSince: now, olderSince: r.newerSince}
	}
}

// add reports whether id is new.
func (r *recentEvents) add(id pipeline.Digest) bool {
	if _, known := r.older[id]; known {
		return false
	}
	before := len(r.newer)
	r.newer[id] = struct{}{}
	return len(r.newer) > before
}

// forget takes back an add since the last age.
func (r *recentEvents) forget(id pipeline.Digest) { delete(r.newer, id) }
