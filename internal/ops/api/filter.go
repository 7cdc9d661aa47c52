package api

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

// A Moment is a time in a request. Its text is RFC 3339, or an age such as
// "90m" or "2d".
type Moment struct{ time time.Time }

// At returns t as a Moment.
func At(t time.Time) Moment { return Moment{t} }

// Time returns the zero time if m is not set.
func (m Moment) Time() time.Time { return m.time }

// IsZero reports whether m is not set.
func (m Moment) IsZero() bool { return m.time.IsZero() }

// MarshalText implements [encoding.TextMarshaler].
func (m Moment) MarshalText() ([]byte, error) { return m.time.MarshalText() }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (m *Moment) UnmarshalText(text []byte) error {
	if at, err := time.Parse(time.RFC3339, string(text)); err == nil && at.Year() >= 1970 && at.Year() < 2200 {
		m.time = at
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
	if !p.Until.IsZero() && p.Until.Time().Before(p.Since.Time()) {
		return errors.New("until is before since")
	}
	return nil
}

// Holds reports whether t is within p.
func (p Period) Holds(t time.Time) bool {
	return !t.Before(p.Since.Time()) && (p.Until.IsZero() || t.Before(p.Until.Time()))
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

// Holds reports whether s selects an event.
func (s Scope) Holds(o pipeline.Object, eventKind string) bool {
	return Selects(s.Namespace, o.Namespace) && Selects(s.Account, o.Account) && Selects(s.ObjectKind, o.Kind) &&
		Selects(s.SourceID, o.SourceID) && (s.EventKind == "" || pack.Match(s.EventKind, eventKind))
}

// HoldsEvent is like Holds.
func (s Scope) HoldsEvent(e *pipeline.QueueEnvelope) bool { return s.Holds(e.Object(), e.EventKind) }

// Mention returns the most telling value that every selected event has, if any.
func (s Scope) Mention() string { return cmp.Or(s.SourceID, s.Account, s.Namespace) }

// Selects reports whether a filter's field lets a value through.
func Selects[T comparable](filter, value T) bool { return cmp.Or(filter, value) == value }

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
