package schedule

import "github.com/sluice/sluice/pipeline"

// keptDeletions is how many of the latest deletions are known, at the least.
const keptDeletions = 1 << 16

// deletions holds the sequence of each object's latest deletion event. An event
// whose record is absent after one need not wait long. The zero value knows none.
type deletions struct{ newer, older map[pipeline.Digest]uint64 }

func (d *deletions) add(object pipeline.Digest, sequence uint64) {
	if d.newer == nil || len(d.newer) == keptDeletions {
		d.newer, d.older = map[pipeline.Digest]uint64{}, d.newer
	}
	d.newer[object] = sequence
}

// latest returns 0 if none is known.
func (d *deletions) latest(object pipeline.Digest) uint64 {
	return max(d.newer[object], d.older[object])
}

// found forgets a deletion that a record, read for the same or a later event, has overruled.
func (d *deletions) found(object pipeline.Digest, sequence uint64) {
	if latest := d.latest(object); latest > 0 && latest <= sequence {
		delete(d.newer, object)
		delete(d.older, object)
	}
}
