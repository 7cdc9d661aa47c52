package callout_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
)

const apiURL = `url: "http://api.test"`

func TestDefaultOutcomes(t *testing.T) {
	for want, statuses := range map[string][]int{
		"done":                 {200, 201, 204, 207},
		"retry":                {408, 409, 425, 500, 501},
		"down":                 {502, 503, 504},
		"wait 1s shared=true":  {401, 429},
		"wait 0s shared=false": {403},
		"absent":               {404},
		"dead":                 {301, 307, 400, 410, 422},
	} {
		for _, status := range statuses {
			var seen callout.Observation
			engine := newEngine(
				t,
				callout.Options{Transport: answer(status, ""), Observe: func(o callout.Observation) { seen = o }},
			)
			_, err := compile(t, engine, apiURL, "").Do(t.Context(), callout.Call{})
			if meaning(err) != want || seen.Status != status || seen.Namespace != "crm" ||
				(seen.Verdict == pack.VerdictOK) != (err == nil) {
				t.Errorf("%d: %s (%v), observed as %+v; want %s", status, meaning(err), err, seen, want)
			}
		}
	}
}

func TestRulesFindThrottlingWithoutA429(t *testing.T) {
	const credential = `outcomes: [
		{when: "any(body.errors ?? [], #.extensions.code == 'THROTTLED')", then: throttled, wait: ["{!body.missing}", "{!body.extensions.restoreIn}", 9s]},
		{status: 403, when: "headers['retry-after'] != null", then: throttled},
		{status: 403, when: "headers['x-remaining'] == '0'", then: throttled, wait: ["{!headers['x-reset']}"]},
		{status: 403, then: fail}]`
	const throttled = `{"errors":[{"extensions":{"code":"THROTTLED"}}]`
	for _, c := range []struct {
		reply offline
		want  string
	}{
		{answer(200, throttled+`}`), "wait 9s shared=true"},
		{answer(200, throttled+`,"extensions":{"restoreIn":2.5}}`), "wait 2.5s shared=true"},
		{answer(200, `{"data":{}}`), "done"},
		{answer(403, "", "Retry-After: 5"), "wait 5s shared=true"},
		{answer(403, "", "X-Remaining: 0", "X-Reset: 1000000060", "Date: Sun, 09 Sep 2001 01:46:40 GMT"), "wait 1m0s shared=true"},
		{answer(403, `{"message":"no permission"}`), "dead"},
		{answer(502, `<html>Bad gateway</html>`), "down"},
	} {
		endpoint := compile(
			t,
			newEngine(t, callout.Options{Transport: c.reply}),
			"credential: api, "+apiURL,
			strings.ReplaceAll(credential, "\n\t\t", " "),
		)
		if _, err := endpoint.Do(t.Context(), callout.Call{}); meaning(err) != c.want {
			t.Errorf("%s (%v), want %s", meaning(err), err, c.want)
		}
	}
}

func TestBrokenRuleNeverMeansSuccess(t *testing.T) {
	engine := newEngine(t, callout.Options{Transport: answer(200, `{"ok":"no"}`)})
	_, err := compile(t, engine, apiURL+`, outcomes: [{when: body.ok, then: fail}]`, "").Do(t.Context(), callout.Call{})
	if meaning(err) != "dead" || !strings.Contains(err.Error(), "outcomes") {
		t.Errorf("got %v", err)
	}
}

func TestWaitsInAllTheirForms(t *testing.T) {
	now := time.Date(2027, 1, 2, 3, 4, 0, 0, time.UTC)
	for text, want := range map[string]time.Duration{
		"30": 30 * time.Second, " 0.25 ": 250 * time.Millisecond, "1m30s": 90 * time.Second,
		"Sat, 02 Jan 2027 03:05:00 GMT": time.Minute, "Saturday, 02-Jan-27 03:05:00 GMT": time.Minute,
		"Sat Jan  2 03:05:00 2027": time.Minute, "2027-01-02T04:05:00+01:00": time.Minute,
		"1798859100": time.Minute, "1798859100000": time.Minute, "999999999": 24 * time.Hour, "Inf": 24 * time.Hour,
		"": 0, "-5": 0, "NaN": 0, "soon": 0, "1000000000": 0,
	} {
		if got := callout.ParseWait(text, now); got != want {
			t.Errorf("%q is %s, want %s", text, got, want)
		}
	}
}

func TestRetryAfterHoldsOnlyThatHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		engine := newEngine(t, callout.Options{Transport: offline(func(w http.ResponseWriter, r *http.Request) {
			calls++
			if calls == 1 {
				answer(503, "", "Retry-After: 60")(w, r)
			}
		})})
		for i, c := range []struct{ url, want string }{
			{apiURL, "down"}, {`url: "http://API.test/other"`, "wait 1m0s shared=true"}, {`url: "http://other.test"`, "done"},
		} {
			if _, err := compile(t, engine, c.url, "").Do(t.Context(), callout.Call{}); meaning(err) != c.want {
				t.Errorf("call %d: %s, want %s", i, meaning(err), c.want)
			}
		}
		time.Sleep(time.Minute)
		if _, err := compile(t, engine, apiURL, "").Do(t.Context(), callout.Call{}); err != nil || calls != 3 {
			t.Errorf("after the hold: %v, with %d calls in all", err, calls)
		}
	})
}

// tokenPerAccount has an account of every name, whose token is that name.
type tokenPerAccount struct{ callout.Accounts }

func (tokenPerAccount) Account(_ context.Context, who callout.Holder) (callout.Account, error) {
	return callout.Account{Secrets: map[string]string{"TOKEN": who.Account}}, nil
}

func TestASpentDailyQuotaGetsFewProbesAndHoldsOneAccount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reset := time.Now().Add(6 * time.Hour)
		var probes atomic.Int64
		engine := newEngine(
			t,
			callout.Options{
				Accounts: tokenPerAccount{},
				Transport: offline(func(w http.ResponseWriter, r *http.Request) {
					time.Sleep(50 * time.Millisecond)
					if r.Header.Get("Authorization") == "Bearer a" && time.Now().Before(reset) {
						probes.Add(1)
						w.WriteHeader(http.StatusTooManyRequests)
					}
				}),
			},
		)
		endpoint := compile(t, engine, "credential: api", `per: account, bearer: TOKEN, baseUrl: "http://api.test"`)

		var backlog sync.WaitGroup
		for range 10 {
			backlog.Go(func() {
				for {
					_, err := endpoint.Do(t.Context(), callout.Call{Account: "a"})
					wait, ok := errors.AsType[*pipeline.WaitError](err)
					if err == nil {
						return
					} else if !ok || !wait.Shared || wait.AtMost != 72*time.Hour {
						t.Errorf("an attempt was spent, or the wait is wrong: %#v", err)
						return
					}
					time.Sleep(wait.For)
				}
			})
		}
		time.Sleep(3 * time.Hour)
		if _, err := endpoint.Do(t.Context(), callout.Call{Account: "b"}); err != nil {
			t.Errorf("account b: %v", err)
		}
		backlog.Wait()
		if late := time.Since(reset); probes.Load() > 120 || late > 6*time.Minute {
			t.Errorf("%d probes, and drained %s after the reset", probes.Load(), late)
		}
	})
}

func TestCallsHeldBehindA401NameItsStatusAndHost(t *testing.T) {
	for _, credential := range []string{"bearer: TOKEN", "bearer: TOKEN, per: account"} {
		synctest.Test(t, func(t *testing.T) {
			engine := newEngine(
				t,
				callout.Options{Secrets: operator, Accounts: tokenPerAccount{}, Transport: answer(401, "")},
			)
			endpoint := compile(t, engine, "credential: api", credential+`, baseUrl: "http://api.test"`)
			var calls sync.WaitGroup
			for i := range 300 { // Some are refused, some held, and some wait behind a probe.
				calls.Go(func() {
					time.Sleep(time.Duration(i) * 100 * time.Millisecond)
					_, err := endpoint.Do(t.Context(), callout.Call{Account: "a"})
					if !strings.Contains(err.Error(), "api.test answered 401") {
						t.Errorf("%s: call %d: %v", credential, i, err)
					}
				})
			}
			calls.Wait()
		})
	}
}
