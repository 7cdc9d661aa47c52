package pack

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A PublishStep is a NATS message that carries a stable Nats-Msg-Id.
type PublishStep struct {
	Subject string            `json:"subject" doc:"Where to publish. A formula gives one token, or a list of them, and cannot be the first."`
	JSON    json.RawMessage   `json:"json" doc:"The message. A string that is one formula keeps the value's type."`
	Headers map[string]string `json:"headers,omitempty" doc:"Message headers."`
	Stream  *bool             `json:"stream,omitempty" doc:"False publishes to whoever is listening. By default a stream must acknowledge the message."`
}

// subjectPattern matches a subject in which each formula has been replaced by a brace.
var subjectPattern = regexp.MustCompile(`^[A-Za-z0-9][\w-]*(\.[^\s.*>]+)*$`)

func (p *PublishStep) check(c checker, names []string) {
	shape, err := outline(p.Subject, names, "{")
	switch {
	case err != nil:
		c.at("subject").failf("%v", err)
	case !subjectPattern.MatchString(shape):
		c.at("subject").failf("want a subject such as orders.{!event.sourceId}: a fixed first token, and no space, * or >")
	case strings.HasPrefix(shape, "sluice.") && !strings.HasPrefix(shape, "sluice.in."):
		c.at("subject").failf("of Sluice's own subjects, a flow may publish only to sluice.in.<namespace>")
	}
	if p.JSON == nil {
		c.at("json").failf("is required")
	} else {
		checkDocument(c.at("json"), p.JSON, names)
	}
	checkTemplates(c.at("headers"), p.Headers, names)
	for _, name := range slices.Sorted(maps.Keys(p.Headers)) {
		if !headerNamePattern.MatchString(name) || strings.HasPrefix(strings.ToLower(name), "nats-") {
			c.at("headers", name).failf("want a header name that does not start with Nats-")
		}
	}
}
