package pipeline

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

const deadLetterVersion = 1

// A Reason is why an event is dead.
type Reason string

// The reasons.
const (
	ReasonUnreadable   Reason = "unreadable"   // no envelope, or no object
	ReasonRefused      Reason = "refused"      // an error that no retry can mend
	ReasonAttempts     Reason = "out-of-tries" // the failure budget is spent
	ReasonWaited       Reason = "waited-too-long"
	ReasonAbsent       Reason = "record-absent"
	ReasonKilledWorker Reason = "killed-its-worker"
	ReasonNoFlow       Reason = "lost-its-flow" // an edit of the pack left it no flow to run
)

// A DeadLetter is a run that failed for good, with all that a replay needs.
// Coalesced events share one.
type DeadLetter struct {
	Version   int       `json:"v"`
	Namespace string    `json:"namespace"`
	Flow      string    `json:"flow,omitempty"`
	Branch    string    `json:"branch,omitempty"`
	Reason    Reason    `json:"reason"`
	Stage     Stage     `json:"stage"`
	LastError string    `json:"lastError"`
	Attempts  int       `json:"attempts"`
	FailedAt  time.Time `json:"failedAt"`
	// Sequence is that of Envelope's first arrival.
	Sequence uint64 `json:"sequence"`
	// Plan completes the run's [Binding], and KeyFlow is as in [Invocation].
	Plan    Plan   `json:"plan,omitzero"`
	KeyFlow string `json:"keyFlow,omitempty"`
	// ReadsRecord says that a replay would run on fresh data, not the payload alone.
	ReadsRecord bool     `json:"readsRecord,omitempty"`
	Progress    Progress `json:"progress,omitempty"`
	// Envelope is the run's newest event, and Coalesced its older ones.
	Envelope  QueueEnvelope   `json:"envelope,omitzero"`
	Coalesced []QueueEnvelope `json:"coalesced,omitempty"`
}

// EncodeDeadLetter returns letter as readable JSON, with its payloads byte for byte.
func EncodeDeadLetter(letter *DeadLetter) ([]byte, error) {
	head := *letter
	head.Version, head.Envelope, head.Coalesced = deadLetterVersion, QueueEnvelope{}, nil
	// A replay nests it deeper still. If it cannot be read back from there, it is
	// better to repeat some steps than to lose the letter.
	if !json.Valid(head.Progress) || !json.Valid(slices.Concat([]byte("[[[["), head.Progress, []byte("]]]]"))) {
		head.Progress = nil
	}
	data, err := openObject(&head)
	if err == nil {
		data, err = EncodeQueueEnvelope(append(data, `,"envelope":`...), &letter.Envelope)
	}
	if err != nil {
		return nil, fmt.Errorf("encode dead letter: %w", err)
	}
	return closeWithCoalesced(data, letter.Coalesced)
}

// DecodeDeadLetter is the reverse of [EncodeDeadLetter].
func DecodeDeadLetter(data []byte) (*DeadLetter, error) {
	var letter DeadLetter
	err := json.Unmarshal(data, &letter)
	if err == nil || letter.Version > deadLetterVersion {
		return &letter, CheckVersion("the dead letter", letter.Version, deadLetterVersion)
	}
	return nil, fmt.Errorf("decode dead letter: %w", err)
}

// ReplayTo is like Replay, but for a flow that an operator has chosen. That flow
// takes over the letter's keys and finished steps, as if it had been renamed.
func (d *DeadLetter) ReplayTo(flow string) QueueEnvelope {
	e := d.Replay()
	e.Replay.Alone, e.Replay.KeyFlow = true, cmp.Or(d.KeyFlow, d.Flow)
	e.Replay.Flow, e.Replay.Plan = flow, Plan{}
	return e
}

// Replay returns the event that runs the letter again: the same group, under
// the same idempotency keys, from the step that failed.
func (d *DeadLetter) Replay() QueueEnvelope {
	e := d.Envelope
	e.Replay = &Replay{
		Of: d.Sequence, Alone: d.Flow != "", Branch: d.Branch,
		Flow: d.Flow, Plan: d.Plan, KeyFlow: d.KeyFlow,
		Coalesced: d.Coalesced, Progress: d.Progress,
	}
	return e
}
