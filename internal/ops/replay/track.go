package replay

import (
	"slices"
)

// A verdict says whether a run may be replayed. A later one is the stronger.
type verdict int

const (
	safe verdict = iota
	// uncertain says that the history cannot tell whether it is superseded.
	uncertain
	superseded
)

// A track is one object's way through one flow.
//
// The rule: a run on an event's payload is superseded if its flow took a later
// event of the object, and that event is not replayed after it.
type track struct {
	flow string
	// formerFlow is another name under which the flow may have taken events.
	formerFlow string
	// pending counts the runs that the job has yet to deal with.
	pending int

	// Of the events that the job does not replay, these are the newest arrival
	// that the flow took, and the newest that it may have taken.
	took, mayHaveTaken uint64
	// newest is the newest arrival of all, and newestAt where it is stored.
	newest, newestAt uint64
	// behind is the sequence of a replay by this job that the flow took after a
	// newer event, unless it has had the newest since.
	behind uint64
}

// A sighting is an event of a track's object that its flow took, or may have.
type sighting struct {
	sequence, arrival uint64
	certain           bool
	// planned says that the job replays this event too.
	planned bool
	// overwrites says that the job stored it, and that it runs on its payload.
	overwrites bool
}

// see takes in an object's events, in the order in which they are stored.
func (t *track) see(s sighting) {
	switch {
	case s.planned:
	case s.certain:
		t.took = max(t.took, s.arrival)
	default:
		t.mayHaveTaken = max(t.mayHaveTaken, s.arrival)
	}
	switch {
	case s.arrival >= t.newest:
		t.newest, t.newestAt, t.behind = s.arrival, s.sequence, 0
	case s.overwrites:
		t.behind = s.sequence
	}
}

// judge applies the rule to an arrival. The history is whole from knownFrom on.
func (t *track) judge(arrival, knownFrom uint64) verdict {
	switch {
	case t.took > arrival:
		return superseded
	case t.mayHaveTaken > arrival, knownFrom > arrival+1:
		return uncertain
	}
	return safe
}

// hasTaken tells whether t's flow took an event that was planned for some flows, and
// would be routed to some now.
func (t *track) hasTaken(then, now []string) (maybe, certain bool) {
	isFlow := func(flow string) bool { return flow == t.flow || flow == t.formerFlow }
	switch {
	case slices.ContainsFunc(then, isFlow):
		return true, true
	case !slices.Contains(now, t.flow):
		return false, false
	}
	// An edit has added the flow. If it also took one away, this may be that one
	// under a new name, or have inherited its waiting work.
	return slices.ContainsFunc(then, func(flow string) bool { return !slices.Contains(now, flow) }), false
}
