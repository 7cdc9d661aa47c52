package schedule

import (
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/pipeline/internal/attempt"
)

// A Run is a try that has been given what it needs to start. From
// [Scheduler.Next] until it is handed back, its Try belongs to the caller.
type Run struct {
	attempt.Try
	Partition *Partition
	// Step is what the caller is to do with it.
	Step Step

	queue *queue
	lane  *lane
	// What it holds of the shares.
	bytes, recordBytes, resultGuess int64
	readSlot, runSlot               bool
	// paced says that it began with the leave of a tripped breaker, or as a suspect.
	paced bool
	// discarded says that its WorkItems have been ended while it ran.
	discarded bool

	oneEnvelope [1]*pipeline.QueueEnvelope // spares most runs an allocation
}

// A Step is where a Run is on its way.
type Step uint8

const (
	// Read asks the caller to prepare the try, and then to call [Scheduler.RecordRead]
	// or to settle it. It takes no run slot, so that many can share a batch of reads.
	Read Step = iota + 1
	// Invoke asks the caller to prepare the try unless it is, to invoke its flow
	// and to settle it.
	Invoke
	// waiting is in its lane, with its record, for a slot to be invoked in.
	waiting
	// recording has its verdict, which is on its way to the store.
	recording
)

// begin starts a run of q's head, and counts what that holds until it ends.
func (s *shares) begin(q *queue, kind tryKind) *Run {
	l := q.lane
	r := &Run{Partition: q.partition, queue: q, lane: l, paced: l.failing() || l.suspect != nil && l.suspect.queue == q}
	r.Try = attempt.Try{Namespace: l.key.Namespace, Flow: l.key.Flow, Items: q.group(), State: q.state()}
	r.Envelopes = r.oneEnvelope[:0]
	for _, item := range r.Items {
		r.Envelopes = append(r.Envelopes, s.takeEnvelope(l, item))
		r.bytes += int64(item.Size)
	}
	s.runBytes.Add(l.key, r.bytes)
	if kind == firstTry && l.flow.resultGuess > 0 {
		r.resultGuess = l.flow.resultGuess
		s.results.Add(l.key, r.resultGuess)
	}
	q.run, q.status = r, running
	l.active++
	l.flow.active++
	return r
}

func (s *shares) beginRead(r *Run) {
	r.Step, r.readSlot = Read, true
	s.reads.Add(r.lane.key, +1)
	s.countRecord(r, r.lane.flow.recordGuess)
}

// countRecord replaces what r's record counts for.
func (s *shares) countRecord(r *Run, size int64) {
	s.runBytes.Add(r.lane.key, size-r.recordBytes)
	r.recordBytes = size
}

// beginInvoke ends r's hold on a read slot only now, which bounds the records in memory.
func (s *shares) beginInvoke(r *Run) {
	s.endRead(r)
	r.Step, r.runSlot = Invoke, true
	s.runs.Add(r.lane.key, +1)
	r.lane.flow.slots.Add(slotKey(r.lane), +1)
	r.lane.invoking++
}

func (s *shares) endRead(r *Run) {
	if r.readSlot {
		r.readSlot = false
		s.reads.Add(r.lane.key, -1)
	}
}

func (s *shares) endInvoke(r *Run) {
	if r.runSlot {
		r.runSlot = false
		s.runs.Add(r.lane.key, -1)
		r.lane.flow.slots.Add(slotKey(r.lane), -1)
		r.lane.invoking--
	}
}

// end gives back all that r holds.
func (s *shares) end(r *Run) {
	l := r.lane
	s.endRead(r)
	s.endInvoke(r)
	s.runBytes.Add(l.key, -r.bytes-r.recordBytes)
	if r.resultGuess > 0 {
		s.results.Add(l.key, -r.resultGuess)
	}
	r.queue.run, r.queue.status = nil, nowhere
	l.active--
	l.flow.active--
}
