package letters

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unique"

	"github.com/sluice/sluice/internal/intake/mapping"
	"github.com/sluice/sluice/internal/share"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

const summaryHeader, summaryVersion = "Sluice-Letter", 1

// A summary is a dead letter's header, so that lists need not read its body.
type summary struct {
	Version int `json:"v"`
	Class
	// Grouping is the version of the rules that gave the Cause.
	Grouping int             `json:"grouping,omitempty"`
	SourceID string          `json:"sourceId,omitempty"`
	Object   pipeline.Digest `json:"object"`
	Event    uint64          `json:"event"`
	Arrival  uint64          `json:"arrival"`
	Size     int32           `json:"size"`
	Error    string          `json:"error"`
}

// A Class is what many dead letters have in common.
type Class struct {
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

func summarize(f Failure, size int) summary {
	letter, e := f.Letter, &f.Letter.Envelope
	// The server bounds a header, and a stranger may have written the event.
	bounded := func(text string) string { return text[:min(len(text), mapping.MaxIDBytes)] }
	return summary{
		Version: summaryVersion, Grouping: groupingVersion,
		Class: Class{
			Account: bounded(e.Account), EventKind: bounded(e.EventKind), ObjectKind: bounded(e.ObjectKind),
			Flow: letter.Flow, Branch: letter.Branch, Reason: letter.Reason, ReadsRecord: letter.ReadsRecord,
			Cause: causeOf(letter),
		},
		SourceID: bounded(e.SourceID), Object: e.Key(), Event: f.Sequence, Arrival: letter.Sequence,
		Size: int32(size), Error: pipeline.Brief(letter.LastError),
	}
}

// An Info is a dead letter in brief.
type Info struct {
	// Sequence is the letter's own. Arrival is that of its event's first
	// arrival, and 0 for a message that this release cannot read.
	Sequence, Arrival uint64
	Class             unique.Handle[Class]
	Error             unique.Handle[string]
	SourceID          string
	Key               pipeline.Digest
	// Size is the whole letter's, in bytes.
	Size int32

	outdated bool   // its Cause is by former rules
	event    uint64 // the sequence of the run's first WorkItem
	stored   int64  // in Unix nanoseconds
}

// FailedAt returns when the letter was stored.
func (l *Info) FailedAt() time.Time { return time.Unix(0, l.stored) }

// Object returns what the letter is about.
func (l *Info) Object() pipeline.Object {
	class := l.Class.Value()
	return pipeline.Object{
		Namespace: class.Namespace, Account: class.Account, Kind: class.ObjectKind, SourceID: l.SourceID,
	}
}

// Origin is unique to the letter, even if its stream is made anew.
func (l *Info) Origin() string { return fmt.Sprint(layout.DLQ, "/", l.Sequence, "@", l.stored) }

func (l *Info) owner() share.Key {
	class := l.Class.Value()
	return share.Key{Namespace: class.Namespace, Flow: class.Flow, Account: class.Account}
}

func infoOf(m jet.Message) Info {
	namespace := strings.TrimPrefix(m.Subject, layout.DLQPrefix)
	var s summary
	if err := json.Unmarshal([]byte(m.Header.Get(summaryHeader)), &s); err != nil || s.Version != summaryVersion {
		size, _ := strconv.ParseInt(m.Header.Get("Nats-Msg-Size"), 10, 32) // the server sets it
		s = summary{Grouping: groupingVersion, Size: int32(size), Error: ErrUnreadable.Error()}
		s.Reason = pipeline.ReasonUnreadable
		s.Cause = causeOf(&pipeline.DeadLetter{Namespace: namespace, Reason: s.Reason, LastError: s.Error})
	}
	s.Namespace = namespace
	return Info{
		Sequence: m.Sequence, Arrival: s.Arrival, Class: unique.Make(s.Class), Error: unique.Make(s.Error),
		SourceID: s.SourceID, Key: s.Object, Size: s.Size,
		outdated: s.Grouping != groupingVersion, event: s.Event, stored: m.Stored.UnixNano(),
	}
}

// scan visits the letters from one sequence through another, by their headers.
func (q *Queue) scan(ctx context.Context, from, through uint64, visit func(Info) error) error {
	span := jet.Span{
		Stream: q.stream, Subjects: []string{layout.DLQPrefix + ">"}, From: from, Through: through, HeadersOnly: true,
	}
	return span.Scan(ctx, func(m jet.Message) error { return visit(infoOf(m)) })
}

// regroup gives letters that were stored under former rules their present
// cause. It reads a letter's body only if the header lacks a part of its error.
func (q *Queue) regroup(ctx context.Context, infos []Info) error {
	return jet.Overlap(len(infos), func(i int) error {
		info := &infos[i]
		if !info.outdated {
			return nil
		}
		class := info.Class.Value()
		letter := &pipeline.DeadLetter{
			Namespace: class.Namespace, Flow: class.Flow, Reason: class.Reason, LastError: info.Error.Value(),
			Envelope: pipeline.QueueEnvelope{
				Account: class.Account, ObjectKind: class.ObjectKind, SourceID: info.SourceID,
			},
		}
		if strings.HasSuffix(letter.LastError, clipMark) {
			whole, err := q.Load(ctx, infos[i:i+1])
			if err != nil {
				return err
			}
			if whole[0] != nil {
				letter.LastError = whole[0].LastError
			}
		}
		class.Cause = causeOf(letter)
		info.Class, info.outdated = unique.Make(class), false
		return nil
	})
}
