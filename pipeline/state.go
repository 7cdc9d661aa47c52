package pipeline

import "time"

// State is what a WorkItem has been through. A value is never changed once it
// is handed over.
type State struct {
	// Attempts counts the failures that spent the budget.
	Attempts int
	// LastError is also the reason to wait.
	LastError string
	Wait      Wait
	Clocks    Clocks
	// Group is how many WorkItems, from this one on, make up the run. It is
	// fixed when the flow is first invoked, and 0 before.
	Group int
	// Strikes counts the tries in a row that began and never ended.
	Strikes int
	// Flow and Plan are the [Binding] as of the last try, and replace that of the Class.
	Flow string
	Plan Plan
	// KeyFlow is as in [Invocation].
	KeyFlow  string
	Progress Progress
}

// A Wait says why a WorkItem is not being tried, and until when.
type Wait struct {
	Kind WaitKind
	// Since is when the last try ended, and Due when the next may begin.
	Since, Due time.Time
	// Limit is how long waits of this kind may last in all. Zero is no limit.
	Limit time.Duration
	// Before is how long the waits of this kind right before it lasted.
	Before time.Duration
}

// A WaitKind is a reason to wait. The values are stored.
type WaitKind uint8

// The kinds of wait.
const (
	NoWait WaitKind = iota
	// WaitBackoff follows a failure.
	WaitBackoff
	// WaitPlanned is as in [WaitError].
	WaitPlanned
	// WaitHeld is for something in the way, such as a refused token.
	WaitHeld
	// WaitRecord is for the vendor's record to catch up with the event.
	WaitRecord
	// WaitFlow is for a flow that an edit of the pack has taken away.
	WaitFlow
	// WaitPack is for a pack that cannot be read.
	WaitPack
)

// Clocks hold the time that counts toward each of a WorkItem's limits. A clock
// runs only during waits of its own kind, and only while a Worker has the WorkItem.
type Clocks struct {
	// Failing is the time in backoff.
	Failing time.Duration
	// Absent is the time since the record was last found.
	Absent time.Duration
	// Limited is the time in waits whose [WaitError.AtMost] was LimitedTo.
	Limited, LimitedTo time.Duration
}
