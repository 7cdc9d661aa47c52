package api

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/pipeline"
)

// The operations that show dead letters.
var (
	OpLetters = Operation[LettersRequest, Letters]{
		Name: "dlq.list", Description: "Dead letters and their causes",
		Example: `{"namespace":"crm","since":"2h"}`,
	}
	OpLetter = Operation[ShowRequest, LetterDetail]{
		Name: "dlq.show", Description: "One whole dead letter",
		Example: `{"sequence":1}`,
	}
)

// maxSequences keeps a request small enough to be stored with its job.
const maxSequences = 10_000

// A LetterFilter selects dead letters. Its Period is that of their failure.
type LetterFilter struct {
	Scope
	Flow   string          `json:"flow,omitempty"`
	Reason pipeline.Reason `json:"reason,omitempty"`
	// Cause is the ID of a [Cause].
	Cause     string   `json:"cause,omitempty"`
	Sequences []uint64 `json:"sequences,omitempty"`
	Period
	// Through leaves out the letters after this one.
	Through uint64 `json:"through,omitempty"`
}

func (f LetterFilter) check() error {
	if f.Sequences != nil && len(f.Sequences) == 0 {
		return errors.New("sequences is an empty list")
	}
	if len(f.Sequences) > maxSequences {
		return fmt.Errorf("sequences has %d entries: it may have %d", len(f.Sequences), maxSequences)
	}
	return cmp.Or(f.Scope.check(), f.Period.check(), checkChoice("reason", f.Reason,
		pipeline.ReasonUnreadable, pipeline.ReasonRefused, pipeline.ReasonAttempts,
		pipeline.ReasonWaited, pipeline.ReasonAbsent, pipeline.ReasonKilledWorker, pipeline.ReasonNoFlow))
}

// A LettersRequest lists dead letters.
type LettersRequest struct {
	LetterFilter
	Page
}

func (r LettersRequest) check() error { return cmp.Or(r.LetterFilter.check(), r.Page.check()) }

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
