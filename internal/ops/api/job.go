package api

import (
	"cmp"
	"errors"

	"github.com/sluice/sluice/pipeline"
)

// The operations that start a [Job], and the one that follows it.
var (
	OpReplayLetters = Operation[ReplayLettersRequest, Job]{
		Name: "dlq.replay", Description: "Run dead letters again",
		Example: `{"namespace":"crm","dryRun":true}`,
	}
	OpDiscard = Operation[DiscardRequest, Job]{
		Name: "dlq.discard", Description: "Remove dead letters",
		Example: `{"namespace":"crm","reason":"refused","dryRun":true}`,
	}
	OpReplay = Operation[ReplayRequest, Job]{
		Name: "replay", Description: "Run retained events again",
		Example: `{"namespace":"crm","since":"2h","dryRun":true}`,
	}
	OpErase = Operation[EraseRequest, Job]{
		Name: "erase", Description: "Erase an object's or an account's data",
		Example: `{"namespace":"crm","account":"7","dryRun":true}`,
	}
	OpJob = Operation[JobRequest, Job]{
		Name: "job", Description: "Follow or cancel a replay, discard or erasure",
		Example: `{"job":"ID"}`,
	}
)

// A DiscardRequest removes dead letters. It must name a namespace, a cause or
// sequences, or else say All.
type DiscardRequest struct {
	LetterFilter
	All    bool `json:"all,omitempty"`
	DryRun bool `json:"dryRun,omitempty"`
}

func (r DiscardRequest) check() error {
	if r.Namespace == "" && r.Cause == "" && r.Sequences == nil && !r.All {
		return errors.New("say which dead letters: give a namespace, a cause (--cause), their sequences (--letter), or all (--all)")
	}
	return r.LetterFilter.check()
}

// A ReplayLettersRequest runs dead letters again. It selects them as a
// [DiscardRequest] does.
type ReplayLettersRequest struct {
	DiscardRequest
	// Force replays superseded letters too.
	Force bool `json:"force,omitempty"`
	Pace
}

// A ReplayRequest runs a namespace's retained events again.
type ReplayRequest struct {
	Scope
	// Period needs a Since, unless Unrouted is set.
	Period
	// Unrouted takes only the events that ended unrouted and have a route now.
	Unrouted bool `json:"unrouted,omitempty"`
	DryRun   bool `json:"dryRun,omitempty"`
	Pace
}

func (r ReplayRequest) check() error {
	if r.Since.IsZero() && !r.Unrouted {
		return errors.New("say which events: give since, or unrouted")
	}
	return cmp.Or(requireNamespace(r.Namespace), r.Period.check())
}

// An EraseRequest names an object, or with no Kind and SourceID a whole account.
type EraseRequest struct {
	pipeline.Object
	DryRun bool `json:"dryRun,omitempty"`
}

func (r EraseRequest) check() error {
	if (r.Kind == "") != (r.SourceID == "") || r.Kind == "" && r.Account == "" {
		return errors.New("say what to erase: give objectKind and sourceId, or an account")
	}
	return requireNamespace(r.Namespace)
}

// A JobRequest asks how far a job has come.
type JobRequest struct {
	Job string `json:"job"`
	// Cancel stops it first. What it has done stays done.
	Cancel bool `json:"cancel,omitempty"`
}

func (r JobRequest) check() error {
	if r.Job == "" {
		return errors.New("job is required")
	}
	return nil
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

func (j *Job) failed() bool { return j.Error != "" }

// A Pace bounds a replay.
type Pace struct {
	// Rate is the most events a second. Zero is 20,000.
	Rate uint32 `json:"rate,omitempty"`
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
