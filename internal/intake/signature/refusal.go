package signature

import (
	"errors"
	"fmt"
	"slices"
)

// ErrSecretMissing says that a request cannot be judged, because a secret is
// not set or is no key. The fault is ours, so the sender should try again.
var ErrSecretMissing = errors.New("no usable signing secret")

// A Reason is why a request was refused, in a word fit for a metric's label.
type Reason string

// The reasons, from the earliest check to the last.
const (
	MissingSignature   Reason = "missing_signature"
	MalformedSignature Reason = "malformed_signature"
	MissingTimestamp   Reason = "missing_timestamp"
	MalformedTimestamp Reason = "malformed_timestamp"
	MissingField       Reason = "missing_field"
	Mismatch           Reason = "mismatch"
	BodyMismatch       Reason = "body_mismatch"
	StaleTimestamp     Reason = "stale_timestamp"
)

// A Refusal says that a request did not prove itself. It holds no secret and
// nothing that the sender wrote, so it is safe to log.
type Refusal struct { //nolint:errname // a verdict on the sender, not a failure of ours
	Reason Reason
	// Detail says what to look at.
	Detail string
}

func (r *Refusal) Error() string { return string(r.Reason) + ": " + r.Detail }

func refuse(reason Reason, format string, args ...any) error {
	return &Refusal{reason, fmt.Sprintf(format, args...)}
}

// progress ranks the failures of alternative schemes. The one that got furthest
// is the one that the sender meant, and so the one to report.
func progress(err error) int {
	order := []Reason{
		MissingSignature, MalformedSignature, MissingTimestamp, MalformedTimestamp,
		MissingField, Mismatch, BodyMismatch, StaleTimestamp,
	}
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return slices.Index(order, refusal.Reason)
	}
	return len(order)
}
