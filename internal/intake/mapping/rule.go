package mapping

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/pack/formula"
)

type rule struct {
	match []string
	when  *formula.Formula
	subject
	also []subject
}

type subject struct {
	objectKind, sourceID selector
	// sourceIDs finds a list of ids. It is nil unless sourceID is a path.
	sourceIDs reader
	deletion  bool
}

func (c *compiler) rule(r pack.Rule) rule {
	compiled := rule{match: r.Match, subject: c.subject(r.Subject)}
	if r.When != "" {
		var err error
		compiled.when, err = formula.Compile(r.When, pack.ItemNames()...)
		c.note(err)
	}
	for _, also := range r.Also {
		compiled.also = append(compiled.also, c.subject(also))
	}
	return compiled
}

func (c *compiler) subject(s pack.Subject) subject {
	compiled := subject{
		objectKind: c.selector(s.ObjectKind, asKind), sourceID: c.selector(s.SourceID, asID), deletion: s.Deletion,
	}
	if !s.SourceID.Field.Path.IsZero() {
		compiled.sourceIDs = newReader(s.SourceID.Field)
	}
	return compiled
}

func (r *rule) matches(it *item, eventKind string) bool {
	if !pack.MatchAny(r.match, eventKind) {
		return false
	}
	if r.when == nil {
		return true
	}
	holds, err := r.when.Bool(it)
	if err != nil {
		it.fail(err)
	}
	return holds || err != nil
}

// appendEvents appends an event for each object that the item is about. The
// event that it is given has all but its object.
func (r *rule) appendEvents(events []Event, it *item, event Event) []Event {
	event.ObjectKind, event.SourceID, event.Deletion = r.objectKind(it), r.sourceID(it), r.deletion
	events = append(events, finish(event, it.err))
	if len(r.also) == 0 {
		return events
	}
	seen := map[[2]string]bool{{event.ObjectKind, event.SourceID}: true}
	for _, also := range r.also {
		other := event
		other.ObjectKind, other.Deletion = cmp.Or(also.objectKind(it), event.ObjectKind), also.deletion
		for _, other.SourceID = range also.ids(it) {
			if object := [2]string{other.ObjectKind, other.SourceID}; other.SourceID != "" && !seen[object] {
				seen[object] = true
				events = append(events, finish(other, it.err).withOwnID())
			}
		}
	}
	return events
}

// ids returns the subject's ids, or enough of them to pass MaxItems.
func (s subject) ids(it *item) (ids []string) {
	if s.sourceIDs == nil {
		return []string{s.sourceID(it)}
	}
	if list := s.sourceIDs(it); list.IsArray() {
		list.ForEach(func(_, id gjson.Result) bool {
			ids = append(ids, clip(Text(id)))
			return len(ids) <= MaxItems
		})
	}
	return append(ids, s.sourceID(it))
}

// withOwnID keeps an item's further events from being taken for repeats of its first.
func (e Event) withOwnID() Event {
	if e.EventID != "" {
		e.EventID += "/" + e.ObjectKind + "/" + e.SourceID
	}
	return e
}

// finish gives the event its own copies of its texts, and says what is wrong
// with it, if anything is.
func finish(e Event, failed error) Event {
	names := [...]string{"eventKind", "eventId", "account", "objectKind", "sourceId"}
	texts := [...]*string{&e.EventKind, &e.EventID, &e.Account, &e.ObjectKind, &e.SourceID}
	size := 0
	for i, text := range texts {
		if len(*text) > MaxIDBytes {
			// Its start is kept for the operator. Without an id, the event is no other's repeat.
			*text, e.EventID = strings.ToValidUTF8((*text)[:MaxIDBytes], ""), ""
			e.Fault = fmt.Sprintf("the %s is longer than the limit of %d bytes", names[i], MaxIDBytes)
		} else if !utf8.ValidString(*text) {
			// A header or a query may hold any bytes. JSON cannot, so the event
			// would be stored as another object's than it was partitioned by.
			*text, e.EventID = strings.ToValidUTF8(*text, "\uFFFD"), ""
			e.Fault = fmt.Sprintf("the %s is not valid UTF-8", names[i])
		}
		size += len(*text)
	}
	var copies strings.Builder // one allocation for all five
	copies.Grow(size)
	for _, text := range texts {
		start := copies.Len()
		copies.WriteString(*text)
		*text = copies.String()[start:]
	}
	switch {
	case failed != nil:
		e.Fault = failed.Error()
	case e.Fault != "" || e.Unmapped:
	case e.ObjectKind == "":
		e.Fault = "a rule matched, but the item has no objectKind"
	case e.SourceID == "":
		e.Fault = "a rule matched, but the item has no sourceId"
	}
	return e
}
