package health_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/loop"
	"github.com/sluice/sluice/internal/ops/health"
	"github.com/sluice/sluice/internal/share"
	"github.com/sluice/sluice/pipeline"
)

// now is far from the real time, since a verdict must not depend on that.
var now = time.Date(2001, 2, 3, 4, 5, 6, 0, time.UTC)

func ago(seconds int) time.Time { return now.Add(-time.Duration(seconds) * time.Second) }

// idle returns the facts of one process with nothing to do.
func idle() *health.Facts {
	return &health.Facts{
		Packs: 1, Store: health.Store{MaxBytes: 100},
		Processes: []health.Process{{
			Name: "up", Now: now, Roles: []string{health.RoleIngest, health.RoleDispatch},
			Finished: map[health.FlowName]time.Time{}, Webhooks: health.Webhooks{Accepted: map[string]time.Time{}},
		}},
	}
}

type edit func(*health.Facts)

func process(change func(*health.Process)) edit {
	return func(f *health.Facts) { change(&f.Processes[0]) }
}

// lane adds a lane of crm.sync with 5 events, which has stood still for some seconds.
func lane(account string, stalled int, status pipeline.LaneStatus) edit {
	status.Namespace, status.Flow, status.Account, status.Backlog = "crm", "sync", account, 5
	if stalled >= 0 {
		status.StalledSince = ago(stalled)
	}
	if status.Oldest.IsZero() {
		status.Oldest = ago(300)
	}
	return process(func(p *health.Process) { p.Lanes = append(p.Lanes, status) })
}

func finished(flow string, seconds int) edit {
	return process(func(p *health.Process) { p.Finished[health.FlowName{Namespace: "crm", Flow: flow}] = ago(seconds) })
}

func accepted(seconds int) edit {
	return process(func(p *health.Process) { p.Webhooks.Accepted["crm"] = ago(seconds) })
}

func refused(status int, reason string, inARow, seconds int) edit {
	r := health.Refusal{
		Namespace: "crm",
		Status:    status,
		Reason:    reason,
		Error:     reason,
		InARow:    inARow,
		Last:      ago(seconds),
	}
	return process(func(p *health.Process) { p.Webhooks.Refusals = append(p.Webhooks.Refusals, r) })
}

// replica adds an ingest process, whose clock is a day ahead, and which has just accepted a webhook.
func replica(f *health.Facts) {
	tomorrow := now.Add(24 * time.Hour)
	f.Processes = append(f.Processes, health.Process{
		Name: "other", Now: tomorrow, Webhooks: health.Webhooks{Accepted: map[string]time.Time{"crm": tomorrow}},
	})
}

func loops(seconds int, jobs ...string) edit {
	return process(func(p *health.Process) {
		for _, job := range jobs {
			p.Loops = append(
				p.Loops,
				loop.Trouble{Job: job, Error: "maximum consumers limit reached", Since: ago(seconds)},
			)
		}
	})
}

func still(queue health.Queue, d time.Duration) edit {
	return func(f *health.Facts) { f.Still = map[health.Queue]time.Duration{queue: d} }
}

const noStall, denied, unavailable = -1, http.StatusUnauthorized, http.StatusServiceUnavailable

// cases give each finding as the start of "level kind: detail".
var cases = map[string]struct {
	edits []edit
	want  []string
}{
	"idle":                 {},
	"a backlog that moves": {[]edit{lane("", 1, pipeline.LaneStatus{Running: 4})}, nil},
	"a slow run":           {[]edit{lane("", 9, pipeline.LaneStatus{Running: 1})}, nil},
	"a wait that is no fault": {
		[]edit{lane("", noStall, pipeline.LaneStatus{Held: true, Trouble: "quota"})}, nil,
	},
	"a day's quota is spent": {
		[]edit{lane("", noStall, pipeline.LaneStatus{Held: true, Trouble: "quota", Oldest: ago(900)})},
		[]string{"warning behind: crm.sync is behind, with 5 waiting, the oldest for 15m0s: quota"},
	},
	"an account waits its turn": {[]edit{lane("a", 200, pipeline.LaneStatus{}), finished("sync", 1)}, nil},
	"its turn never comes": {
		[]edit{lane("a", 999, pipeline.LaneStatus{Oldest: ago(999)}), finished("sync", 1)},
		[]string{"warning behind: crm.sync (account a) is behind"},
	},
	"nothing runs, and only another flow moves": {
		[]edit{lane("", 10, pipeline.LaneStatus{}), finished("sync", 10), finished("chat", 0)},
		[]string{"failed stuck: crm.sync is stuck, with 5 waiting and none finished for 10s: no run starts"},
	},
	"one account hangs while the others move": {
		[]edit{
			lane("a", 11, pipeline.LaneStatus{Running: 2}),
			lane("b", 0, pipeline.LaneStatus{}),
			finished("sync", 0),
		},
		[]string{"failed stuck: crm.sync (account a) is stuck, with 5 waiting and none finished for 11s: no error yet"},
	},
	"one account's reads hang while the others move": {
		[]edit{lane("a", 11, pipeline.LaneStatus{Reading: 2}), finished("sync", 0)},
		[]string{"failed stuck: crm.sync (account a) is stuck, with 5 waiting and none finished for 11s: no error yet"},
	},
	"one account is revoked while the others move": {
		[]edit{lane("a", 11, pipeline.LaneStatus{Held: true, Trouble: "401"}), finished("sync", 0)},
		[]string{"failed stuck: crm.sync (account a) is stuck, with 5 waiting and none finished for 11s: 401"},
	},
	"accounts that are down make one finding, with the commonest cause": {
		[]edit{
			lane("a", 12, pipeline.LaneStatus{Trouble: "500"}), lane("b", 11, pipeline.LaneStatus{Trouble: "503"}),
			lane("c", 11, pipeline.LaneStatus{Trouble: "503"}), lane("d", 10, pipeline.LaneStatus{}),
		},
		[]string{"failed stuck: crm.sync (4 accounts) is stuck, with 20 waiting and none finished for 12s: 503"},
	},
	"one object fails beside progress": {
		[]edit{lane("", 0, pipeline.LaneStatus{Retrying: 1, Trouble: "500"})},
		[]string{"warning retrying: crm.sync is retrying 1 object: 500"},
	},
	"work has lost its flow": {[]edit{lane("", 2, pipeline.LaneStatus{Orphaned: 2})}, []string{"warning orphaned"}},
	"a pause is no stall, and not well": {
		[]edit{
			lane("", 99, pipeline.LaneStatus{Paused: true, Retrying: 1}),
			func(f *health.Facts) { f.Pauses = []pipeline.Pause{{Namespace: "crm"}} },
		},
		[]string{"warning paused: crm is paused"},
	},
	"failures come first": {
		[]edit{func(f *health.Facts) { f.Dead, f.Unheld, f.Silent = map[string]int{"crm": 2}, 6, []string{"d2"} }},
		[]string{"failed replica: no dispatcher answers for 6", "warning dead: crm has 2 dead", "warning replica: d2"},
	},

	"a queue is slow":     {[]edit{still(3, 9*time.Second)}, nil},
	"the inbox is unread": {[]edit{still(health.Inbox, health.StuckAfter)}, []string{"failed inbox"}},
	"events are unclaimed": {
		[]edit{still(0, time.Minute), loops(60, "open partition 0", "open partition 1")},
		[]string{
			"failed partition: events are stuck in 1 partition (0)",
			"failed loop: for 1m0s, up cannot open partition 0, open partition 1: maximum consumers",
		},
	},
	"a loop stumbles": {[]edit{loops(2, "read the pauses")}, []string{"warning loop"}},

	"a secret that never worked": {[]edit{refused(denied, "mismatch", 1, 600)}, []string{"failed signature"}},
	"a secret that was rotated": {
		[]edit{accepted(10), refused(denied, "mismatch", 3, 0)},
		[]string{"failed signature"},
	},
	"one replica's wrong secret": {[]edit{replica, refused(denied, "mismatch", 3, 0)}, []string{"failed signature"}},
	"a secret that was mended":   {[]edit{accepted(0), refused(denied, "mismatch", 0, 61)}, nil},
	"refusals long ago":          {[]edit{refused(denied, "mismatch", 9, 3600)}, nil},
	"a stranger on a quiet day": {
		[]edit{accepted(9999), refused(denied, "mismatch", 1, 0)},
		[]string{"warning signature"},
	},
	"a stranger at a new replica": {[]edit{replica, refused(denied, "mismatch", 1, 0)}, []string{"warning signature"}},
	"a stranger with no signature": {
		[]edit{refused(denied, "missing_signature", 1, 0)}, []string{"warning signature"},
	},
	"a stranger's flood beside good traffic": {
		[]edit{accepted(2), refused(denied, "mismatch", 500, 0)}, []string{"warning signature"},
	},
	"webhooks are not stored": {[]edit{refused(unavailable, "not_stored", 1, 0)}, []string{"failed refused"}},
	"webhooks are stored again": {
		[]edit{accepted(0), refused(unavailable, "not_stored", 0, 1)},
		[]string{"warning refused"},
	},
	"a sender's bodies are junk": {
		[]edit{refused(http.StatusBadRequest, "unreadable", 9, 0)},
		[]string{"warning refused"},
	},

	"packs are amiss": {
		[]edit{process(func(p *health.Process) {
			p.UnreadablePacks = []health.UnreadablePack{{Namespace: "crm", Error: "format 2"}}
			p.FolderRefused, p.MissingFiles = "a.yaml:1: x\na.yaml:2: y", []string{"shop"}
		})},
		[]string{
			"failed pack: up cannot read",
			"failed pack: up has not",
			"failed pack: up has not",
			"warning pack: the file",
		},
	},
	"the store is amiss": {
		[]edit{func(f *health.Facts) {
			f.Unseen = []string{"cannot measure the store"}
			f.Store.Full, f.Store.Losses = []share.Key{
				{Namespace: "crm", Flow: "sync", Account: "a"},
			}, []string{
				"a lost tail",
			}
		}},
		[]string{"failed store", "failed full: crm.sync (account a) has filled", "warning loss"},
	},
}

func TestTheVerdictOnEachSituation(t *testing.T) {
	for name, c := range cases {
		facts := idle()
		for _, edit := range c.edits {
			edit(facts)
		}
		verdict := health.Judge(facts)
		var got []string
		for _, f := range verdict.Findings {
			got = append(got, fmt.Sprintf("%s %s: %s", f.Level, f.Kind, f.Detail))
		}
		wantLevel := string(health.OK)
		if len(c.want) > 0 {
			wantLevel = strings.Fields(c.want[0])[0]
		}
		if !slices.EqualFunc(got, c.want, strings.HasPrefix) || string(verdict.Level) != wantLevel {
			t.Errorf("%s: got %s with %q, want %q", name, verdict.Level, got, c.want)
		}
	}
}

func TestTheDoctorAgreesWithTheVerdict(t *testing.T) {
	names, random := slices.Sorted(maps.Keys(cases)), rand.New(rand.NewPCG(3, 4))
	for range 500 {
		facts := idle()
		for range random.IntN(4) {
			for _, edit := range cases[names[random.IntN(len(names))]].edits {
				edit(facts)
			}
		}
		verdict, diagnosis := health.Judge(facts), health.Diagnose(facts)
		if diagnosis.Healthy != (verdict.Level != health.Failed) {
			t.Fatalf("the verdict is %+v, and the diagnosis %+v", verdict, diagnosis)
		}
		for _, f := range verdict.Findings {
			if !slices.ContainsFunc(
				diagnosis.Checks,
				func(c health.Check) bool { return strings.Contains(c.Detail, f.Detail) },
			) {
				t.Fatalf("no check of %+v has %q", diagnosis, f.Detail)
			}
		}
	}
}

func TestAQueueIsStillOnlyWhileItKeepsItsHead(t *testing.T) {
	var heads health.Heads
	const moving, stuck, refilled health.Queue = 0, 1, 2
	for second := range 30 {
		seen := map[health.Queue]health.Head{
			moving: {Sequence: uint64(second / 3), Age: time.Hour},
			stuck:  {Sequence: 7, Age: time.Minute}, refilled: {Sequence: 7, Age: time.Hour},
		}
		if second == 25 {
			delete(seen, refilled)
		}
		heads.Observe(seen, ago(-second))
		if still := heads.Still()[moving]; still > 2*time.Second {
			t.Fatalf("a backlog that moves has been still for %v", still)
		}
	}
	want := map[health.Queue]time.Duration{moving: 2 * time.Second, stuck: 89 * time.Second, refilled: 3 * time.Second}
	if got := heads.Still(); !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestManyFindingsOfOneKindHideNoOther(t *testing.T) {
	facts := idle()
	facts.Dead, facts.Store.Losses = map[string]int{}, []string{"a lost tail"}
	for i := range 1000 {
		facts.Dead[fmt.Sprint("stranger", i)] = 1
	}
	verdict := health.Judge(facts)
	n := len(verdict.Findings)
	if n > 100 || n+verdict.More != 1001 || verdict.Findings[n-1].Kind != health.KindLoss {
		t.Errorf("got %d findings and %d more, the last %+v", n, verdict.More, verdict.Findings[n-1])
	}
}
