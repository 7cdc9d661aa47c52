package pack

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/pack/formula"
)

// A Step does exactly one of http, sql, publish, set, log, stop and fail.
type Step struct {
	Name string `json:"name,omitempty" doc:"Later steps see the result under this name. It also identifies the step when the pack is edited."`
	When string `json:"when,omitempty" doc:"A condition. The step, or with each the item, is skipped unless it holds."`
	Each string `json:"each,omitempty" doc:"A formula for a list. The step is done for every item, and sees item and index."`

	HTTP    *HTTPStep                  `json:"http,omitempty" doc:"Call a service."`
	SQL     *SQLStep                   `json:"sql,omitempty" doc:"Run SQL in one of the pack's databases."`
	Publish *PublishStep               `json:"publish,omitempty" doc:"Publish a message to NATS."`
	Set     map[string]json.RawMessage `json:"set,omitempty" doc:"Give names to values, for later steps."`
	Log     string                     `json:"log,omitempty" doc:"Write this text to the log."`
	Stop    bool                       `json:"stop,omitempty" doc:"End the run as done."`
	Fail    string                     `json:"fail,omitempty" doc:"End the run as a dead letter, with this text as the cause."`
}

// An HTTPStep is a call that carries an Idempotency-Key.
type HTTPStep struct {
	Request
	Sign string `json:"sign,omitempty" doc:"The name of a secret with which to sign the request, as Standard Webhooks specifies."`
}

// Kind returns the key of what the step does, such as "http".
func (s Step) Kind() string { return strings.Join(s.kinds(), " and ") }

func (s Step) kinds() []string {
	given := map[string]bool{
		"http": s.HTTP != nil, "sql": s.SQL != nil, "publish": s.Publish != nil,
		"set": s.Set != nil, "log": s.Log != "", "stop": s.Stop, "fail": s.Fail != "",
	}
	maps.DeleteFunc(given, func(_ string, is bool) bool { return !is })
	return slices.Sorted(maps.Keys(given))
}

// Action returns what the step does as JSON: without its name, when and each,
// and without how long it may take or how its reply is read.
func (s Step) Action() json.RawMessage {
	s.Name, s.When, s.Each = "", "", ""
	if s.HTTP != nil {
		call := *s.HTTP
		call.Timeout, call.Outcomes, s.HTTP = 0, nil, &call
	}
	if s.SQL != nil {
		query := *s.SQL
		query.Timeout, s.SQL = 0, &query
	}
	action, _ := json.Marshal(s) // a step was itself decoded from JSON
	return action
}

// defines lists the names that the step gives to later ones.
func (s Step) defines() []string {
	names := slices.Sorted(maps.Keys(s.Set))
	if s.Name != "" {
		names = append(names, s.Name)
	}
	return names
}

var valueNamePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// checkNames lets only a set step give a new value to a name, and only to one from another.
func (s Step) checkNames(c checker, earlier []Step, seen []string) {
	if s.Name != "" {
		checkValueName(c.at("name"), s.Name)
		if _, isSet := s.Set[s.Name]; isSet || slices.Contains(seen[len(runNames):], s.Name) {
			c.at("name").failf("%q is already in use in this flow", s.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Set)) {
		checkValueName(c.at("set", name), name)
		if slices.ContainsFunc(earlier, func(other Step) bool { return other.Name == name }) {
			c.at("set", name).failf("%q is already the name of a step", name)
		}
	}
}

func checkValueName(c checker, name string) {
	if !valueNamePattern.MatchString(name) {
		c.failf("formulas cannot refer to %q; use letters, digits and _", name)
		return
	}
	f, err := formula.Compile(name, name)
	if err != nil || !f.Uses(name) || slices.Contains(runNames, name) || slices.Contains(loopNames, name) {
		c.failf("%q already has a meaning in formulas", name)
	}
}

func (s Step) check(c checker, outer, inner []string) {
	switch kinds := s.kinds(); {
	case len(kinds) == 0:
		c.failf("a step needs one of http, sql, publish, set, log, stop and fail")
	case len(kinds) > 1:
		c.failf("a step does one thing; put %s in steps of their own", s.Kind())
	case s.Set != nil && s.Each != "":
		c.at("each").failf("set has no loop; use map() in its formula")
	}
	checkFormula(c.at("each"), s.Each, outer)
	checkFormula(c.at("when"), s.When, inner)
	checkTemplate(c.at("log"), s.Log, inner)
	checkTemplate(c.at("fail"), s.Fail, inner)
	for _, name := range slices.Sorted(maps.Keys(s.Set)) {
		checkDocument(c.at("set", name), s.Set[name], inner)
	}
	if s.HTTP != nil {
		s.HTTP.check(c.at("http"), inner...)
		checkOptionalSecrets(c.at("http"), map[string]string{"sign": s.HTTP.Sign})
	}
	if s.SQL != nil {
		s.SQL.check(c.at("sql"), inner)
	}
	if s.Publish != nil {
		s.Publish.check(c.at("publish"), inner)
	}
}
