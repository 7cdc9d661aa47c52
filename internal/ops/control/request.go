package control

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
)

// A page holds defaultLimit rows unless the request says otherwise.
const defaultLimit, maxLimit = 50, 500

// A Moment is a time in a request. Its text is RFC 3339, or an age such as
// "90m" or "2d".
type Moment struct{ time time.Time }

// IsZero reports whether m is not set.
func (m Moment) IsZero() bool { return m.time.IsZero() }

// MarshalText implements [encoding.TextMarshaler].
func (m Moment) MarshalText() ([]byte, error) { return m.time.MarshalText() }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (m *Moment) UnmarshalText(text []byte) error {
	if m.time.UnmarshalText(text) == nil && m.time.Year() >= 1970 && m.time.Year() < 2200 {
		return nil
	}
	age, err := time.ParseDuration(string(text))
	if count, inDays := strings.CutSuffix(string(text), "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(count, 10, 14)
		age = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || age < 0 {
		return fmt.Errorf("%.80q is neither a time such as 2030-01-31T09:00:00Z nor an age such as 90m or 2d", text)
	}
	m.time = time.Now().Add(-age)
	return nil
}

// A Period is from Since up to Until. An end that is not set is open.
type Period struct {
	Since Moment `json:"since,omitzero"`
	Until Moment `json:"until,omitzero"`
}

func (p Period) check() error {
	if !p.Until.IsZero() && p.Until.time.Before(p.Since.time) {
		return errors.New("until is before since")
	}
	return nil
}

func (p Period) holds(t time.Time) bool {
	return !t.Before(p.Since.time) && (p.Until.IsZero() || t.Before(p.Until.time))
}

// A Scope selects events. A field that is empty selects all.
type Scope struct {
	Namespace string `json:"namespace,omitempty"`
	Account   string `json:"account,omitempty"`
	// EventKind may hold * for any text.
	EventKind  string `json:"eventKind,omitempty"`
	ObjectKind string `json:"objectKind,omitempty"`
	SourceID   string `json:"sourceId,omitempty"`
}

func (s Scope) check() error { return checkNamespace(s.Namespace) }

func (s Scope) holds(o pipeline.Object, eventKind string) bool {
	return selects(s.Namespace, o.Namespace) && selects(s.Account, o.Account) && selects(s.ObjectKind, o.Kind) &&
		selects(s.SourceID, o.SourceID) && (s.EventKind == "" || pack.Match(s.EventKind, eventKind))
}

// selects reports whether a filter's field lets a value through.
func selects[T comparable](filter, value T) bool { return cmp.Or(filter, value) == value }

func checkNamespace(namespace string) error {
	if namespace != "" && !pack.ValidNamespace(namespace) {
		return fmt.Errorf("%.80q is not a namespace: one is lower-case letters, digits, - and _", namespace)
	}
	return nil
}

func requireNamespace(namespace string) error {
	if namespace == "" {
		return errors.New("namespace is required")
	}
	return checkNamespace(namespace)
}

func checkChoice[T ~string](field string, value T, choices ...T) error {
	if value != "" && !slices.Contains(choices, value) {
		return fmt.Errorf("%s is %.80q: it must be one of %v", field, value, choices)
	}
	return nil
}

// A Page asks for part of a list, which runs from the newest to the oldest.
type Page struct {
	// Before is the Next of the page before this one.
	Before uint64 `json:"before,omitempty"`
	Limit  int    `json:"limit,omitempty"`
}

func (p Page) check() error {
	if p.Limit < 0 || p.Limit > maxLimit {
		return fmt.Errorf("limit is %d: it must be from 1 to %d", p.Limit, maxLimit)
	}
	return nil
}

func (p Page) limit() int { return cmp.Or(p.Limit, defaultLimit) }

// A StatusRequest narrows the status to a namespace, and its accounts to one.
type StatusRequest struct {
	Namespace string `json:"namespace,omitempty"`
	Account   string `json:"account,omitempty"`
}

func (r StatusRequest) check() error { return checkNamespace(r.Namespace) }

// A TailRequest reads a watch on live tries. The first one opens it, and it
// ends ten seconds after the last.
type TailRequest struct {
	// Watch is empty at first, and then the reply's.
	Watch string `json:"watch,omitempty"`
	Scope
	Flow    string           `json:"flow,omitempty"`
	Outcome pipeline.Outcome `json:"outcome,omitempty"`
}

func (r TailRequest) check() error {
	return cmp.Or(r.Scope.check(), checkChoice("outcome", r.Outcome,
		pipeline.Done, pipeline.Retrying, pipeline.Waiting, pipeline.Dead, pipeline.Unrouted, pipeline.Discarded, Refused))
}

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

// An ObjectRequest asks for an object's history.
type ObjectRequest struct{ pipeline.Object }

func (r ObjectRequest) check() error {
	if r.Kind == "" || r.SourceID == "" {
		return errors.New("objectKind and sourceId are required")
	}
	return requireNamespace(r.Namespace)
}

// A LetterFilter selects dead letters. Its Period is that of their failure.
type LetterFilter struct {
	Scope
	Flow   string          `json:"flow,omitempty"`
	Reason pipeline.Reason `json:"reason,omitempty"`
	// Cause is the ID of a [Cause].
	Cause     string   `json:"cause,omitempty"`
	Sequences []uint64 `json:"sequences,omitempty"`
	Period
}

func (f LetterFilter) check() error {
	if f.Sequences != nil && len(f.Sequences) == 0 {
		return errors.New("sequences is an empty list")
	}
	return cmp.Or(f.Scope.check(), f.Period.check(), checkChoice("reason", f.Reason,
		pipeline.ReasonUnreadable, pipeline.ReasonRefused, pipeline.ReasonAttempts,
		pipeline.ReasonWaited, pipeline.ReasonAbsent, pipeline.ReasonKilledWorker))
}

// A LettersRequest lists dead letters.
type LettersRequest struct {
	LetterFilter
	Page
}

func (r LettersRequest) check() error { return cmp.Or(r.LetterFilter.check(), r.Page.check()) }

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

// A Pace bounds a replay.
type Pace struct {
	// Rate is the most events a second. Zero is 20,000.
	Rate uint32 `json:"rate,omitempty"`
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

// A PauseRequest names what to pause or resume.
type PauseRequest struct{ pipeline.Pause }

func (r PauseRequest) check() error { return requireNamespace(r.Namespace) }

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

// nothing is a request that has no fields.
type nothing struct{}

func (nothing) check() error { return nil }
