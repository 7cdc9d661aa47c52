package pack

import "slices"

// An Outcome is a rule for reading replies, for APIs whose status does not
// tell the whole story.
type Outcome struct {
	Status int      `json:"status,omitempty" doc:"The status that the reply must have."`
	When   string   `json:"when,omitempty" doc:"A condition over status, headers (by lower-case name) and body."`
	Then   Verdict  `json:"then" doc:"What the reply means: ok, absent, retry, throttled, unauthorized, forbidden or fail."`
	Wait   []string `json:"wait,omitempty" doc:"How long to wait if there is no Retry-After. The first entry that gives seconds, a duration such as 1m, a date or a Unix time is used."`
}

// A Verdict is what a reply means.
type Verdict string

// The verdicts.
const (
	// VerdictOK is success.
	VerdictOK Verdict = "ok"
	// VerdictAbsent says that a read found no record. It fails a flow's step.
	VerdictAbsent Verdict = "absent"
	// VerdictRetry spends an attempt.
	VerdictRetry Verdict = "retry"
	// VerdictThrottled holds the credential.
	VerdictThrottled Verdict = "throttled"
	// VerdictUnauthorized holds the credential and drops its access token.
	VerdictUnauthorized Verdict = "unauthorized"
	// VerdictForbidden holds the object.
	VerdictForbidden Verdict = "forbidden"
	// VerdictFail makes a dead letter at once.
	VerdictFail Verdict = "fail"
)

// ReplyNames lists what the formulas of an Outcome see.
func ReplyNames() []string { return []string{"status", "headers", "body"} }

func checkOutcomes(c checker, outcomes []Outcome) {
	for i, outcome := range outcomes {
		outcome.check(c.at(i))
	}
}

func (o Outcome) check(c checker) {
	switch {
	case o.Status == 0 && o.When == "":
		c.failf("needs a status or a when")
	case o.Status != 0 && (o.Status < 200 || o.Status > 599):
		c.at("status").failf("want a status from 200 to 599, not %d", o.Status)
	}
	checkFormula(c.at("when"), o.When, ReplyNames())
	waits := slices.Contains([]Verdict{VerdictRetry, VerdictThrottled, VerdictUnauthorized, VerdictForbidden}, o.Then)
	switch {
	case !waits && !slices.Contains([]Verdict{VerdictOK, VerdictAbsent, VerdictFail}, o.Then):
		c.at("then").failf("want ok, absent, retry, throttled, unauthorized, forbidden or fail, not %q", o.Then)
	case !waits && len(o.Wait) > 0:
		c.at("wait").failf("nothing waits after %s", o.Then)
	}
	for i, hint := range o.Wait {
		checkTemplate(c.at("wait", i), hint, ReplyNames())
	}
}
