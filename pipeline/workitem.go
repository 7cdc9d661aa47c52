package pipeline

import (
	"context"
	"errors"
	"time"
	"unique"
)

var (
	// ErrLeaseLost says that another Worker may now own the partition.
	ErrLeaseLost = errors.New("lease lost")
	// ErrEventGone says that an operator removed a WorkItem's event from the store.
	ErrEventGone = errors.New("event removed from the store")
)

// An Event is a stored QueueEnvelope. It never changes.
type Event struct {
	// Sequence is the event's place in the order of arrival.
	Sequence uint64
	Data     []byte
	// A [Planner] fills in these: the key of the event's object, and the
	// sequence of its first arrival, which for a replay is not its own.
	Object  Digest
	Arrival uint64
}

// A WorkItem is the duty to run one Event through one flow. It is small, because
// millions may be waiting.
type WorkItem struct {
	Sequence uint64
	Object   Digest
	Class    unique.Handle[Class]
	// Received is in Unix milliseconds.
	Received int64
	// Size is the Event's, in bytes.
	Size int32

	// These two change, and from the claim on only the Worker may touch them.
	// State is nil until there is something to remember. Envelope is a cache.
	State    *State
	Envelope *QueueEnvelope
}

// ID returns the name of w.
func (w *WorkItem) ID() ItemID { return ItemID{w.Sequence, w.Class.Value().Branch} }

// Binding returns the flow that w is bound for now.
func (w *WorkItem) Binding() Binding {
	if w.State != nil && w.State.Flow != "" {
		return Binding{Flow: w.State.Flow, Plan: w.State.Plan}
	}
	class := w.Class.Value()
	return Binding{Flow: class.Flow, Plan: class.Plan}
}

// A Class is what many WorkItems have in common, as routed when they were claimed.
type Class struct {
	Namespace, Account, EventKind string
	// Flow and Plan are the first [Binding].
	Flow string
	Plan Plan
	// Edition is that of the [Route], or 0 if the event could not be routed then.
	Edition int64
	// Branch is empty for a route's own flow, and names the flow for each
	// further one. Each branch has its own order.
	Branch    string
	Unordered bool
	Deletion  bool
	Coalesce  time.Duration
}

// A Planner turns newly claimed Events into their WorkItems, in order.
type Planner func(ctx context.Context, events []Event) ([]*WorkItem, error)

// A WorkItemService is one partition's WorkItems, held under a lease.
//
// Retry, Fork, Complete, Fail and WriteSyncState return at once. They are stored
// soon after, in the order of the calls, and only while the lease holds: the
// next holder sees the partition as it was at some one moment.
type WorkItemService interface {
	// Claim waits for more WorkItems. Those that an earlier holder left
	// unfinished come first, and all come in the order of arrival.
	Claim(ctx context.Context, plan Planner) ([]*WorkItem, error)
	// Load returns the data of item's Event, or [ErrEventGone].
	Load(ctx context.Context, item *WorkItem) ([]byte, error)
	// Renew confirms the lease before a run, or returns [ErrLeaseLost]. If state
	// is not nil, it is on disk as item's when Renew returns.
	Renew(ctx context.Context, item *WorkItem, state *State) error
	// Flush returns once all earlier calls are on disk.
	Flush(ctx context.Context) error
	// Retry keeps item for a later try, with state.
	Retry(item *WorkItem, state *State)
	// Fork keeps item with state, and in the same moment adds more WorkItems for
	// its Event, each on another branch.
	Fork(item *WorkItem, state *State, more []*WorkItem)
	// Complete ends items. The note, if there is one, joins their history.
	Complete(items []*WorkItem, note *Note)
	// Fail ends items once their dead letter is stored.
	Fail(items []*WorkItem, letter *DeadLetter)
	// WriteSyncState records why an object is out of date.
	WriteSyncState(state *SyncState)
	// Interrupted reports whether the previous holder ended without Release.
	Interrupted() bool
	// Release stores what is still to be stored, for the next holder.
	Release(ctx context.Context) error
}
