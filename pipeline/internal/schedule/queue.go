package schedule

import (
	"slices"
	"sort"
	"time"

	"github.com/sluice/sluice/pipeline"
)

// Bounds on a coalesced group. The events beyond them get a later run.
const (
	maxGroup      = 1000
	maxGroupBytes = 8 << 20
)

// A Partition is the queues of one [pipeline.WorkItemService].
type Partition struct {
	opened    time.Time
	closed    bool
	ordered   map[pipeline.Digest][]*queue // by object, one for each branch
	unordered map[*queue]struct{}
	// cleared spares a hot object's heads a second look at a long queue beside
	// theirs: nothing there before this sequence can reach the flow, by the current packs.
	cleared map[crossing]uint64
}

// A crossing is another queue of an object, as the heads for one flow see it.
type crossing struct {
	object       pipeline.Digest
	branch, flow string
}

// longScan is how many WorkItems make a look at a queue worth remembering.
const longScan = 256

// A queue is one object's WorkItems on one branch, oldest first. An unordered
// WorkItem has a queue to itself. A queue that is in its partition is never empty.
type queue struct {
	partition *Partition
	items     []*pipeline.WorkItem
	lane      *lane
	// run is the head's try, while the queue is running.
	run *Run
	alarm
	status status
}

// A status says where a queue is.
type status uint8

const (
	nowhere status = iota // on its way between two others
	ready                 // in its lane, waiting for its turn
	asleep                // in its lane, until its alarm
	running
	behind // waiting for another queue of its object: see overtakes
)

func (q *queue) state() pipeline.State {
	if state := q.items[0].State; state != nil {
		return *state
	}
	return pipeline.State{}
}

func (q *queue) waitKind() pipeline.WaitKind { return q.state().Wait.Kind }

// enqueue adds item to its queue, which it makes if need be.
func (p *Partition) enqueue(item *pipeline.WorkItem) *queue {
	class := item.Class.Value()
	if class.Unordered {
		q := &queue{partition: p, items: []*pipeline.WorkItem{item}}
		p.unordered[q] = struct{}{}
		return q
	}
	for _, q := range p.ordered[item.Object] {
		if q.items[0].Class.Value().Branch == class.Branch {
			q.insert(item)
			return q
		}
	}
	q := &queue{partition: p, items: []*pipeline.WorkItem{item}}
	p.ordered[item.Object] = append(p.ordered[item.Object], q)
	return q
}

// insert adds item in the order of arrival. That is at the end, but for a fork,
// whose later events have been waiting behind it.
func (q *queue) insert(item *pipeline.WorkItem) {
	fixed := 0
	if q.run != nil {
		fixed = len(q.run.Items)
	} else if q.status != behind {
		fixed = max(q.state().Group, 1)
	}
	at := len(q.items)
	for at > fixed && q.items[at-1].Sequence > item.Sequence {
		at--
	}
	q.items = slices.Insert(q.items, at, item)
}

// dequeue removes the first n WorkItems, and with the last one the queue.
func (q *queue) dequeue(n int) {
	p, head := q.partition, q.items[0]
	clear(q.items[:n])
	q.items = q.items[n:]
	switch {
	case len(q.items) > 0:
	case head.Class.Value().Unordered:
		delete(p.unordered, q)
	case len(p.ordered[head.Object]) == 1:
		delete(p.ordered, head.Object)
	default:
		others := slices.Clone(p.ordered[head.Object]) // a loop may be reading the old list
		p.ordered[head.Object] = slices.DeleteFunc(others, func(other *queue) bool { return other == q })
	}
}

// queues yields each of the partition's queues, which may remove itself.
func (p *Partition) queues(yield func(*queue) bool) {
	for _, queues := range p.ordered {
		for _, q := range queues {
			if !yield(q) {
				return
			}
		}
	}
	for q := range p.unordered {
		if !yield(q) {
			return
		}
	}
}

// overtakes reports whether q's head would reach its flow before an earlier event
// of its object. Branches have their own orders, so this takes an edit that has
// moved or renamed a flow while the earlier event waits on another branch.
func (q *queue) overtakes(routes pipeline.RouteResolver) bool {
	head := q.items[0]
	if head.Class.Value().Unordered {
		return false
	}
	return slices.ContainsFunc(q.partition.ordered[head.Object], func(other *queue) bool {
		return other != q && other.mayPrecede(head, routes)
	})
}

// mayPrecede reports whether q has an earlier WorkItem that may reach head's flow.
func (q *queue) mayPrecede(head *pipeline.WorkItem, routes pipeline.RouteResolver) bool {
	class, flow := head.Class.Value(), head.Binding().Flow
	key := crossing{head.Object, q.items[0].Class.Value().Branch, flow}
	cleared := q.partition.cleared[key]
	first := sort.Search(len(q.items), func(i int) bool { return q.items[i].Sequence >= cleared })
	for n, item := range q.items[first:] {
		// Editions come in order, so the rest is as new as the head.
		if item.Sequence >= head.Sequence || sameEdition(item.Class.Value(), class) {
			break
		}
		if pipeline.MayReach(routes, item, flow) {
			return true
		}
		if n > 0 && n%longScan == 0 {
			q.partition.cleared[key] = item.Sequence
		}
	}
	return false
}

func sameEdition(a, b pipeline.Class) bool { return a.Edition != 0 && a.Edition == b.Edition }

// group returns the WorkItems of the next run: the head, and those that coalesce with it.
func (q *queue) group() []*pipeline.WorkItem {
	if fixed := q.state().Group; fixed > 0 {
		return slices.Clip(q.items[:min(fixed, len(q.items))])
	}
	last, size, n := q.items[0].Class.Value(), q.items[0].Size, 1
	// A deletion ends its group, so that a flow always sees it as the newest event.
	for ; n < min(len(q.items), maxGroup) && last.Coalesce > 0 && !last.Deletion; n++ {
		next := q.items[n].Class.Value()
		size += q.items[n].Size
		if next.Coalesce == 0 || next.Flow != last.Flow || size > maxGroupBytes {
			break
		}
		// Only a head is checked for overtaking.
		if !sameEdition(next, last) && len(q.partition.ordered[q.items[0].Object]) > 1 {
			break
		}
		last = next
	}
	return slices.Clip(q.items[:n])
}

// due returns when q's head may be tried.
func (q *queue) due(now time.Time) time.Time {
	head := q.items[0]
	if head.State != nil {
		wait := head.State.Wait
		forEdit := wait.Kind == pipeline.WaitFlow || wait.Kind == pipeline.WaitPack
		if forEdit && wait.Since.Before(q.partition.opened) {
			return now // this process may have other packs, or be able to read them
		}
		return wait.Due
	}
	// Received is by another clock, so it may only shorten the window.
	return time.UnixMilli(min(head.Received, now.UnixMilli())).Add(head.Class.Value().Coalesce)
}
