// Package letters stores dead letters, and keeps an index of them.
package letters

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/intake/mapping"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

const (
	summaryHeader  = "Sluice-Letter"
	summaryVersion = 1
	causeIDSize    = 8
)

// A summary is a dead letter's header. It is all that [Index] reads.
type summary struct {
	Version int `json:"v"`
	LetterClass
	SourceID string          `json:"sourceId,omitempty"`
	Object   pipeline.Digest `json:"object"`
	Event    uint64          `json:"event"`
	Arrival  uint64          `json:"arrival"`
	Size     int32           `json:"size"`
	Error    string          `json:"error"`
}

// A LetterClass is what many dead letters have in common.
type LetterClass struct {
	Namespace  string          `json:"-"` // it is in the subject
	Account    string          `json:"account,omitempty"`
	EventKind  string          `json:"eventKind,omitempty"`
	ObjectKind string          `json:"objectKind,omitempty"`
	Flow       string          `json:"flow,omitempty"`
	Branch     string          `json:"branch,omitempty"`
	Reason     pipeline.Reason `json:"reason"`
	// Cause is the same for letters that failed alike.
	Cause       string `json:"cause"`
	ReadsRecord bool   `json:"readsRecord,omitempty"`
}

// A Queue is the stream of dead letters. It is safe for concurrent use.
type Queue struct {
	stream jet.Stream
	notes  NoteAdder
}

// A NoteAdder records in the history how letters ended.
type NoteAdder interface {
	AddNotes(ctx context.Context, notes []*pipeline.Note) error
}

// NewQueue returns the dead-letter queue.
func NewQueue(client *jet.Client, notes NoteAdder) *Queue {
	return &Queue{stream: client.Stream(layout.DLQ), notes: notes}
}

// A Failure is a dead letter, with the first WorkItem of the run that it ended.
type Failure struct {
	Sequence uint64
	Branch   string
	Letter   *pipeline.DeadLetter
}

// Write stores dead letters. It is safe to repeat.
func (q *Queue) Write(ctx context.Context, failures []Failure) error {
	messages := make([]*nats.Msg, len(failures))
	for i, f := range failures {
		m := nats.NewMsg(layout.DLQPrefix + f.Letter.Namespace)
		var err error
		if m.Data, err = pipeline.EncodeDeadLetter(f.Letter); err != nil {
			return err
		}
		brief, err := json.Marshal(summarize(f, len(m.Data)))
		if err != nil {
			return err
		}
		m.Header.Set(summaryHeader, string(brief))
		// The WorkItems' id, not the event's: a replay may die again. And after
		// a crash a larger group may die, with events that this letter lacks.
		m.Header.Set(jetstream.MsgIDHeader, fmt.Sprintf("%d+%d/%s", f.Sequence, len(f.Letter.Coalesced), f.Branch))
		messages[i] = m
	}
	return q.stream.PublishAll(ctx, messages)
}

func summarize(f Failure, size int) summary {
	letter, e := f.Letter, &f.Letter.Envelope
	// The server bounds a header, and a stranger may have written the event.
	bounded := func(text string) string { return text[:min(len(text), mapping.MaxIDBytes)] }
	return summary{
		Version: summaryVersion,
		LetterClass: LetterClass{
			Account: bounded(e.Account), EventKind: bounded(e.EventKind), ObjectKind: bounded(e.ObjectKind),
			Flow: letter.Flow, Branch: letter.Branch, Reason: letter.Reason, ReadsRecord: letter.ReadsRecord,
			Cause: causeOf(letter.Namespace, letter.Flow, letter.Reason, gist(letter.LastError, e.SourceID, e.Account)),
		},
		SourceID: bounded(e.SourceID), Object: e.Key(), Event: f.Sequence, Arrival: letter.Sequence,
		Size: int32(size), Error: pipeline.Brief(letter.LastError),
	}
}

// causeOf returns a short id in lower-case hex, which no shell or flag parser minds.
func causeOf(namespace, flow string, reason pipeline.Reason, gist string) string {
	digest := pipeline.DigestOf(namespace, flow, string(reason), gist)
	return hex.EncodeToString(digest[:causeIDSize/2])
}

// gist returns the start of an error without what differs from event to event:
// the ids given, and each word with a digit but the first HTTP status.
func gist(text string, ids ...string) string {
	const mostWords, statusSize = 24, 3
	for _, id := range ids {
		if len(id) > statusSize {
			text = strings.ReplaceAll(text, id, " ")
		}
	}
	var words []string
	status := false
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		code, _ := strconv.Atoi(word) // 0 is no status
		switch {
		case len(words) == mostWords:
			return strings.Join(words, " ")
		case code >= 200 && code < 600 && !status:
			words, status = append(words, word), true
		case !slices.Contains(ids, word) && !strings.ContainsFunc(word, unicode.IsDigit):
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}
