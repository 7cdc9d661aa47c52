package pack

import "strings"

// An Envelope says how a body is split into items, and how each item becomes
// an event.
type Envelope struct {
	FormField string     `json:"formField,omitempty" doc:"The form field that holds the JSON, if a form has it."`
	Items     []ItemPath `json:"items,omitempty" doc:"Where the items are, such as .events or .entry[].changes[]. A root array is always split."`
	EventKind Selector   `json:"eventKind,omitzero" doc:"What happened. A list joins its present parts with dots."`
	EventID   Selector   `json:"eventId,omitzero" doc:"What a repeat has in common with the first delivery, within one account and kind. Without one, no event is dropped as a repeat."`
	Account   Selector   `json:"account,omitzero" doc:"Which of the vendor's customers the event belongs to."`
	Rules     []Rule     `json:"rules,omitempty" doc:"Which object each kind of event is about. The first match wins."`
}

// A Rule names the object of the events that it matches.
type Rule struct {
	Match []string `json:"match" doc:"An event kind or a list of them, in which * stands for any text."`
	When  string   `json:"when,omitempty" doc:"A condition over payload, header and query."`
	Subject
	Also []Subject `json:"also,omitempty" doc:"Further objects that the item touches, as in a merge. Each id that is present gives an event, and a list of ids one for each."`
}

// A Subject is an object that an item is about.
type Subject struct {
	ObjectKind Selector `json:"objectKind,omitzero" doc:"The kind of object, such as contact. Under also it defaults to the rule's."`
	SourceID   Selector `json:"sourceId,omitzero" doc:"The vendor's id for the object."`
	Deletion   bool     `json:"deletion,omitempty" doc:"True if the event says that the object is gone."`
}

// An ItemPath leads through nested arrays, one Path for each: .entry[].changes[]
type ItemPath struct{ Hops []Path }

// MarshalText implements [encoding.TextMarshaler].
func (p ItemPath) MarshalText() (text []byte, _ error) {
	for _, hop := range p.Hops {
		text = append(append(text, hop.String()...), "[]"...)
	}
	return text, nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (p *ItemPath) UnmarshalText(text []byte) error {
	p.Hops = nil
	for hop := range strings.SplitSeq(strings.TrimSuffix(strings.TrimPrefix(string(text), "$"), "[]"), "[]") {
		path, err := parsePath(hop)
		if err != nil {
			return err
		}
		p.Hops = append(p.Hops, path)
	}
	return nil
}

func (e *Envelope) check(c checker) {
	e.EventKind.check(c.at("eventKind"))
	if !e.EventID.IsZero() {
		checkID(c.at("eventId"), e.EventID, "every event after the first would be dropped as a repeat")
	}
	if !e.Account.IsZero() {
		e.Account.check(c.at("account"))
	}
	for i, rule := range e.Rules {
		rule.check(c.at("rules", i))
	}
}

func (r Rule) check(c checker) {
	if len(r.Match) == 0 {
		c.at("match").failf(`is required; "*" matches every kind`)
	}
	checkFormula(c.at("when"), r.When, ItemNames())
	r.ObjectKind.check(c.at("objectKind"))
	r.SourceID.check(c.at("sourceId"))
	for i, also := range r.Also {
		if !also.ObjectKind.IsZero() {
			also.ObjectKind.check(c.at("also", i, "objectKind"))
		}
		checkID(c.at("also", i, "sourceId"), also.SourceID, "every item would touch the same object")
	}
}

// checkID catches a path whose leading dot was forgotten.
func checkID(c checker, id Selector, consequence string) {
	id.check(c)
	if id.IsLiteral() {
		c.failf("%q is fixed text, so %s; did you mean %q?", id.Text, consequence, "."+id.Text)
	}
}
