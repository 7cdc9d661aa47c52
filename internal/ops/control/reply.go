package control

import (
	"encoding/json"
	"time"

	"github.com/sluice/sluice/internal/ops/stats"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

// The outcomes that only an operator sees.
const (
	Refused = stats.Refused
	// Queued is before an event's first try.
	Queued  pipeline.Outcome = "queued"
	Running pipeline.Outcome = "running"
	// Unknown says that no dispatcher answered for the event's partition.
	Unknown pipeline.Outcome = "unknown"
)

// Status is the whole cluster at one moment. Totals count from each process's
// start, and rates are a second's share of the last five.
type Status struct {
	At         time.Time         `json:"at"`
	Namespaces []NamespaceStatus `json:"namespaces"`
	// Accounts holds the 100 flows of single accounts that most need a look,
	// and MoreAccounts counts the rest.
	Accounts     []Work `json:"accounts"`
	MoreAccounts int    `json:"moreAccounts"`
	// Refused counts webhooks by reason, and Unrouted events by kind.
	Refused  []stats.Row[stats.WebhookKey]  `json:"refused"`
	Unrouted []stats.Row[stats.UnroutedKey] `json:"unrouted"`
	Quotas   []Quota                        `json:"quotas"`
	Pauses   []pipeline.Pause               `json:"pauses"`
	Replicas []Replica                      `json:"replicas"`
	Jobs     []Job                          `json:"jobs"`
	Store    streams.Space                  `json:"store"`
}

// A NamespaceStatus sums up a namespace's flows.
type NamespaceStatus struct {
	Work
	// Accepted counts the events of webhooks and producers' messages, repeats included.
	Accepted stats.Count `json:"accepted"`
	// Full says that its input is being refused.
	Full  bool   `json:"full,omitempty"`
	Flows []Work `json:"flows"`
}

// Work is how a namespace, a flow or one account's part of a flow is doing.
// Events that reached no flow count for their namespace alone.
type Work struct {
	Namespace string `json:"namespace"`
	Flow      string `json:"flow,omitempty"`
	Account   string `json:"account,omitempty"`

	Done stats.Count `json:"done"`
	// Failed counts tries that will be retried or were the last.
	Failed   stats.Count `json:"failed"`
	Unrouted stats.Count `json:"unrouted"`
	// Backlog counts unfinished events, Running among them.
	Backlog int       `json:"backlog"`
	Running int       `json:"running"`
	Oldest  time.Time `json:"oldest,omitzero"`
	// Why says what the oldest event that is held up waits for.
	Why     string `json:"why,omitempty"`
	Paused  bool   `json:"paused,omitempty"`
	Failing bool   `json:"failing,omitempty"`
	// Dead counts the dead letters that are stored now.
	Dead int `json:"dead"`
}

// A Quota is the use of one credential's endpoint class.
type Quota struct {
	Namespace     string      `json:"namespace"`
	Credential    string      `json:"credential"`
	EndpointClass string      `json:"endpointClass,omitempty"`
	Limits        []string    `json:"limits"`
	Calls         stats.Count `json:"calls"`
	// Use is the present rate, with each call counted at its cost, as a share of
	// what the tightest limit can sustain. It is 0 with PerAccount, where each
	// account has the limits to itself.
	Use        float64 `json:"use"`
	PerAccount bool    `json:"perAccount,omitempty"`
}

// A Replica is one process.
type Replica struct {
	Name       string    `json:"name"`
	Roles      []string  `json:"roles"`
	Version    string    `json:"version,omitempty"`
	Started    time.Time `json:"started,omitzero"`
	Partitions []int     `json:"partitions,omitempty"`
	// Silent says that it did not answer, so the figures lack its part.
	Silent bool `json:"silent,omitempty"`
}

// A Tail is what a watch has collected, oldest first.
type Tail struct {
	Watch   string        `json:"watch"`
	Entries []stats.Entry `json:"entries"`
	// Dropped counts the entries that came too fast to keep.
	Dropped int `json:"dropped"`
}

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
}

// A Letter is a dead letter in brief.
type Letter struct {
	Sequence uint64 `json:"sequence"`
	pipeline.Object
	EventKind string          `json:"eventKind,omitempty"`
	Flow      string          `json:"flow,omitempty"`
	Reason    pipeline.Reason `json:"reason"`
	Error     string          `json:"error"`
	Cause     string          `json:"cause"`
	FailedAt  time.Time       `json:"failedAt"`
}

// A Cause is the letters that failed alike, but for the ids in their errors.
type Cause struct {
	ID        string          `json:"id"`
	Namespace string          `json:"namespace"`
	Flow      string          `json:"flow,omitempty"`
	Reason    pipeline.Reason `json:"reason"`
	// Error is the newest letter's.
	Error string    `json:"error"`
	Count int       `json:"count"`
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

// Letters is the dead letters that a filter selects.
type Letters struct {
	Total int `json:"total"`
	// Causes holds the 100 largest, and MoreCauses counts the rest.
	Causes     []Cause `json:"causes"`
	MoreCauses int     `json:"moreCauses,omitempty"`
	// Letters is one page, newest first. Next is 0 on the last.
	Letters []Letter `json:"letters"`
	Next    uint64   `json:"next,omitempty"`
}

// A LetterDetail is one whole dead letter.
type LetterDetail struct {
	Sequence uint64               `json:"sequence"`
	Letter   *pipeline.DeadLetter `json:"letter"`
	// Clipped says that the letter is too large for a reply: its payload is a
	// string with the start of the real one, and Coalesced and Progress are left out.
	Clipped bool `json:"clipped,omitempty"`
}

// A Job is a replay, a discard or an erasure. Its request is answered when it
// ends or after three seconds, and it goes on without its caller.
type Job struct {
	// A dry run counts what it would have done.
	Replayed   int `json:"replayed"`
	Superseded int `json:"superseded"`
	Discarded  int `json:"discarded,omitempty"`
	// Skipped counts the letters that are not Sluice's own, and the events that
	// still have no route.
	Skipped int      `json:"skipped,omitempty"`
	Erased  *Erasure `json:"erased,omitempty"`

	ID        string `json:"job"`
	Operation string `json:"operation"`
	DryRun    bool   `json:"dryRun,omitempty"`
	Done      bool   `json:"done"`
	// Step says what it is doing, and Progress how much of that step's Total.
	Step     string `json:"step,omitempty"`
	Progress int    `json:"progress"`
	Total    int    `json:"total"`
	// Error says why it ended early. It is safe to ask for the same again.
	Error string `json:"error,omitempty"`
}

// An Erasure counts what was erased.
type Erasure struct {
	Unfinished int `json:"unfinished"`
	Events     int `json:"events"`
	Letters    int `json:"letters"`
	// Notes includes sync states.
	Notes       int `json:"notes"`
	Credentials int `json:"credentials"`
}

// Pauses is the answer to a pause or a resume.
type Pauses struct {
	Changed bool `json:"changed"`
	// Pauses are all that are in force now.
	Pauses []pipeline.Pause `json:"pauses"`
}

// A Level is how a check came out.
type Level string

// The levels.
const (
	Pass Level = "ok"
	Warn Level = "warning"
	Fail Level = "failed"
)

// A Check is one finding of the doctor.
type Check struct {
	Name   string `json:"name"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
}

// A Diagnosis is healthy if no check failed.
type Diagnosis struct {
	Healthy bool    `json:"healthy"`
	Checks  []Check `json:"checks"`
}
