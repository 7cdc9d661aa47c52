package schedule

import (
	"cmp"
	"time"

	"github.com/sluice/sluice/pipeline"
)

// owesProgress reports whether the lane has work that ought to be moving.
func (l *lane) owesProgress(now time.Time) bool {
	if l.paused || l.hold.planned && now.Before(l.hold.until) {
		return false
	}
	patient := l.sleeping[pipeline.NoWait] + l.sleeping[pipeline.WaitPlanned] + l.sleeping[pipeline.WaitRecord]
	waiting := l.suspects.Len() + len(l.sleepers) - patient
	for _, kind := range allKinds {
		waiting += l.ready[kind].Len()
	}
	return waiting+l.active > 0 || l.suspect != nil
}

// reading counts the runs that wait for their record.
func (l *lane) reading() int { return l.active - l.invoking - l.prepared.Len() }

// waitsItsTurn reports whether l stands still only because its flow is busy with
// other accounts.
func (l *lane) waitsItsTurn() bool {
	return l.invoking+l.reading() == 0 && l.trouble == "" && l.flow.lastFinish.After(l.stalledSince)
}

// inherit dates l's stall back to when q began to wait, if that was before this
// process took the partition and l has not moved since. Otherwise each takeover
// would make stuck work look fresh.
func (l *lane) inherit(q *queue) {
	head, state := q.items[0], q.state()
	since := time.UnixMilli(head.Received).Add(head.Class.Value().Coalesce)
	if state.Wait.Kind == pipeline.WaitPlanned || state.Wait.Kind == pipeline.WaitRecord {
		since, state.LastError = state.Wait.Due, ""
	}
	replayed := head.Envelope != nil && head.Envelope.Replay != nil // Received is the first arrival's
	if !l.lastSuccess.IsZero() || replayed || !since.Before(q.partition.opened) {
		return
	}
	l.trouble = cmp.Or(l.trouble, state.LastError)
	l.stalledSince = soonest(l.stalledSince, since)
}
