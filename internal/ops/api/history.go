package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/ops/stats"
	"github.com/sluice/sluice/pipeline"
)

// The operations that look into the history.
var (
	OpEvents = Operation[EventsRequest, Events]{
		Name: "events", Description: "Search retained events, newest first",
		Example: `{"namespace":"crm","eventKind":"contact.*"}`,
	}
	OpEvent = Operation[ShowRequest, EventDetail]{
		Name: "event", Description: "One event with its payload",
		Example: `{"sequence":1}`,
	}
	OpObject = Operation[ObjectRequest, History]{
		Name: "object", Description: "An object's events, outcomes and sync state",
		Example: `{"namespace":"crm","objectKind":"contact","sourceId":"42"}`,
	}
)

// An EventsRequest searches the retained events.
type EventsRequest struct {
	Scope
	// ID is Sluice's id for an event, or the sender's.
	ID string `json:"id,omitempty"`
	Period
	Page
}

func (r EventsRequest) check() error {
	return cmp.Or(r.Scope.check(), r.Period.check(), r.Page.check())
}

// A ShowRequest names one event or dead letter by its sequence in its stream.
type ShowRequest struct {
	Sequence uint64 `json:"sequence"`
}

func (r ShowRequest) check() error {
	if r.Sequence == 0 {
		return errors.New("sequence is required")
	}
	return nil
}

// An ObjectRequest asks for an object's history. If it names no account and no
// such object is known, the accounts are searched.
type ObjectRequest struct{ pipeline.Object }

func (r ObjectRequest) check() error {
	if r.Kind == "" || r.SourceID == "" {
		return errors.New("objectKind and sourceId are required")
	}
	return requireNamespace(r.Namespace)
}

// The outcomes that only an operator sees.
const (
	Refused = stats.Refused
	// Queued is before an event's first try.
	Queued  pipeline.Outcome = "queued"
	Running pipeline.Outcome = "running"
	// Unknown says that no dispatcher answered for the event's partition.
	Unknown pipeline.Outcome = "unknown"
)

// An Event is a stored event without its payload, and what became of it.
type Event struct {
	Sequence uint64 `json:"sequence"`
	ID       string `json:"id"`
	EventID  string `json:"eventId,omitempty"`
	pipeline.Object
	EventKind  string    `json:"eventKind"`
	ReceivedAt time.Time `json:"receivedAt"`
	Deletion   bool      `json:"deletion,omitempty"`
	// ReplayOf is the sequence of the first arrival, if this is a later one.
	ReplayOf uint64 `json:"replayOf,omitempty"`
	// Runs has one entry, and one for each further flow that has anything to
	// tell: a first try that succeeds leaves no record.
	Runs []Run `json:"runs"`
}

// A Run is an event's way through one flow.
type Run struct {
	Flow    string           `json:"flow,omitempty"`
	Outcome pipeline.Outcome `json:"outcome"`
	Detail  string           `json:"detail,omitempty"`
	// Attempts counts the failed ones.
	Attempts int `json:"attempts,omitempty"`
	// At is when it ended, and Due when it is tried next.
	At  time.Time `json:"at,omitzero"`
	Due time.Time `json:"due,omitzero"`
	// CoveredBy is the newest event of a coalesced run, if that is another.
	CoveredBy uint64 `json:"coveredBy,omitempty"`
}

// Events is one page of a search, newest first.
type Events struct {
	Events []Event `json:"events"`
	// Next is 0 at the end. A search stops after a fraction of a second, so a
	// page may be short or empty and still have a Next.
	Next uint64 `json:"next,omitempty"`
}

// An EventDetail is one event with its payload.
type EventDetail struct {
	Event
	Payload json.RawMessage `json:"payload"`
	// Clipped says that Payload is a string with the start of a larger one.
	Clipped bool `json:"clipped,omitempty"`
}

// A History is all that is known of an object.
type History struct {
	pipeline.Object
	// Events holds the newest 200, oldest first, and Earlier counts the others.
	Events  []Event `json:"events"`
	Earlier int     `json:"earlier,omitempty"`
	// SyncStates has the last failure of each flow, and Letters the newest 50
	// dead letters.
	SyncStates []pipeline.SyncState `json:"syncStates"`
	Letters    []Letter             `json:"letters"`
	// Accounts lists up to 100 that have an object of this kind and id, if the
	// request named none and there are several. All else is then empty.
	Accounts []string `json:"accounts,omitempty"`
	// Unsearched says that the search for its account gave up before the oldest events.
	Unsearched bool `json:"unsearched,omitempty"`
}
