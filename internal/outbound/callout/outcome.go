package callout

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/pack/formula"
)

// longestHint keeps one mistaken reply from stopping a credential for good.
const longestHint = 24 * time.Hour

// A rule is a compiled [pack.Outcome].
type rule struct {
	status  int
	when    *formula.Formula
	verdict pack.Verdict
	hints   []*formula.Text
}

func compileRules(outcomes []pack.Outcome) (rules []rule, err error) {
	for _, outcome := range outcomes {
		r := rule{status: outcome.Status, verdict: outcome.Then}
		if outcome.When != "" {
			r.when, err = formula.Compile(outcome.When, pack.ReplyNames()...)
			if err != nil {
				return nil, fmt.Errorf("outcomes: %w", err)
			}
		}
		for _, source := range outcome.Wait {
			hint, err := formula.CompileText(source, pack.ReplyNames()...)
			if err != nil {
				return nil, fmt.Errorf("outcomes: %w", err)
			}
			r.hints = append(r.hints, hint)
		}
		rules = append(rules, r)
	}
	return rules, nil
}

// judge says what reply means, and how long it asks to wait, or zero.
func judge(rules []rule, reply *Reply) (pack.Verdict, time.Duration, error) {
	fallback := defaultVerdict(reply.Status)
	for _, r := range rules {
		matches, err := r.matches(reply)
		// A rule written for the API's JSON may trip over a gateway's error
		// page, which the status explains well enough. Success is never guessed.
		if err != nil && fallback == pack.VerdictOK {
			return "", 0, fmt.Errorf("outcomes: %w", err)
		}
		if matches {
			return r.verdict, waitHint(r.verdict, r.hints, reply), nil
		}
	}
	return fallback, waitHint(fallback, nil, reply), nil
}

func (r rule) matches(reply *Reply) (bool, error) {
	if r.status != 0 && r.status != reply.Status {
		return false, nil
	}
	if r.when == nil {
		return true, nil
	}
	return r.when.Bool(reply)
}

func defaultVerdict(status int) pack.Verdict {
	switch status {
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooEarly:
		return pack.VerdictRetry
	case http.StatusTooManyRequests:
		return pack.VerdictThrottled
	case http.StatusUnauthorized:
		return pack.VerdictUnauthorized
	case http.StatusForbidden:
		return pack.VerdictForbidden
	case http.StatusNotFound:
		return pack.VerdictAbsent
	}
	switch status / 100 {
	case 2:
		return pack.VerdictOK
	case 5:
		return pack.VerdictRetry
	}
	return pack.VerdictFail
}

// saysDown reports whether status is about the server, whatever was asked of
// it. A 500 is not, since one bad object often causes it.
func saysDown(status int) bool {
	return status == http.StatusBadGateway || status == http.StatusServiceUnavailable ||
		status == http.StatusGatewayTimeout
}

func waitHint(verdict pack.Verdict, hints []*formula.Text, reply *Reply) time.Duration {
	if verdict == pack.VerdictOK {
		return 0
	}
	// The server's dates are read by its own clock, which may differ from ours.
	now, err := http.ParseTime(reply.Header("Date"))
	if err != nil {
		now = time.Now()
	}
	wait := parseWait(reply.Header("Retry-After"), now)
	for _, hint := range hints {
		if wait > 0 {
			break
		}
		if text, err := hint.Render(reply); err == nil { // One that does not apply yields to the next.
			wait = parseWait(text, now)
		}
	}
	return wait
}

// parseWait reads seconds, a duration, a date or a Unix time. It returns zero
// for anything else, and for a time that has come.
func parseWait(text string, now time.Time) time.Duration {
	// No API asks for decades, so larger numbers are points in time.
	const unixSeconds, unixMilliseconds = 1e9, 1e12

	text = strings.TrimSpace(text)
	var wait time.Duration
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(seconds) {
		if seconds >= unixMilliseconds {
			seconds /= 1000
		}
		if seconds >= unixSeconds {
			seconds -= float64(now.UnixMilli()) / 1000
		}
		wait = time.Duration(min(max(seconds, 0), longestHint.Seconds()) * float64(time.Second))
	} else if d, err := time.ParseDuration(text); err == nil {
		wait = d
	} else if at, err := http.ParseTime(text); err == nil {
		wait = at.Sub(now)
	} else if at, err := time.Parse(time.RFC3339, text); err == nil {
		wait = at.Sub(now)
	}
	return min(max(wait, 0), longestHint)
}
