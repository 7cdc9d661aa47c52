package schedule

import (
	"github.com/sluice/sluice/internal/share"
	"github.com/sluice/sluice/pipeline"
)

// maxReads bounds the runs that are reading their record, or have one and wait to use it.
const maxReads = 16384

// Limits are the sizes of what all runs share.
type Limits struct {
	// Runs is how many may be in their flow at once.
	Runs int
	// RunBytes bounds the events and records of the runs that have started.
	RunBytes int64
	// CacheBytes bounds the envelopes that are kept from claim to run. The rest
	// are loaded again when their turn comes.
	CacheBytes int64
	// ResultBytes bounds the step results that waiting work keeps.
	ResultBytes int64
}

// shares divides each of the Limits fairly.
type shares struct {
	runs, reads, runBytes, cache, results *share.Ledger
}

func newShares(limits Limits) shares {
	return shares{
		runs: share.NewLedger(int64(limits.Runs)), reads: share.NewLedger(maxReads),
		runBytes: share.NewLedger(limits.RunBytes), cache: share.NewLedger(limits.CacheBytes),
		results: share.NewLedger(limits.ResultBytes),
	}
}

// admitsBytes always lets a namespace have one run, since a few large events
// can spend the whole reserve.
func (s *shares) admitsBytes(admits func(*share.Ledger, share.Key) bool, key share.Key) bool {
	return admits(s.runBytes, key) || s.runBytes.Held(share.Key{Namespace: key.Namespace}) == 0
}

// laneOverdrawn reports whether l keeps step results, and may keep no more.
func (s *shares) laneOverdrawn(l *lane) bool {
	return s.results.Total() > 0 && s.results.Held(l.key) > 0 && !s.results.Admits(l.key)
}

// flowOverdrawn is like laneOverdrawn, for all of f's accounts together.
func (s *shares) flowOverdrawn(f *flow) bool {
	return s.results.Total() > 0 && s.results.Held(f.key) > 0 && !s.results.AdmitsAny(f.key)
}

// cacheEnvelope lets item keep its envelope, if it is likely to run soon and there is room.
func (s *shares) cacheEnvelope(l *lane, item *pipeline.WorkItem) {
	switch {
	case item.Envelope == nil:
	case l.paused || l.breaker.condition != healthy || !s.cache.Admits(l.key):
		item.Envelope = nil
	default:
		s.cache.Add(l.key, int64(item.Size))
	}
}

// takeEnvelope takes item's envelope from it, if it has one.
func (s *shares) takeEnvelope(l *lane, item *pipeline.WorkItem) *pipeline.QueueEnvelope {
	e := item.Envelope
	if e != nil {
		item.Envelope = nil
		s.cache.Add(l.key, -int64(item.Size))
	}
	return e
}
