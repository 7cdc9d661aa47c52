package flow_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/flow"
)

const chatThenBilling = `
		- http: {url: URL/chat}
		- http: {url: URL/billing}`

func TestARetryResumesAtTheFailedStep(t *testing.T) {
	r := newRig(t, `{}`)
	first := r.expect(chatThenBilling, "/chat; /billing", "/billing")
	second := r.expect(chatThenBilling, "/billing", "/billing")
	third := r.expect(chatThenBilling, "/billing")
	if key := first[1].key(); key != second[0].key() || key != third[0].key() || key == first[0].key() {
		t.Errorf(
			"billing must have one key, and not chat's: %s; %s %s %s",
			first[0].key(),
			key,
			second[0].key(),
			third[0].key(),
		)
	}
}

func TestResultsOutlastAttemptsAndAnUnnamedStepKeepsNone(t *testing.T) {
	const steps = `
		- {http: {url: URL/a, json: private}}
		- {name: invoice, http: {url: URL/b, json: {id: 9007199254740993}}}
		- http: {url: URL/c, json: "{!invoice.body.id}"}`
	r := newRig(t, `{}`)
	r.expect(steps, `/a "private"; /b {"id":9007199254740993}; /c 9007199254740993`, "/c")
	if strings.Contains(string(r.inv.Progress), "private") {
		t.Errorf("progress holds a result that no step can use: %s", r.inv.Progress)
	}
	r.expect(steps, `/c 9007199254740993`, "/c")
	r.expect(steps, `/c 9007199254740993`)
}

func TestSetFollowsTheNewerRecordAndASkippedStepStaysSkipped(t *testing.T) {
	const steps = `
		- set: {plan: "{!record.plan}"}
		- {when: plan == "pro", http: {url: URL/welcome}}
		- http: {url: URL/sync, json: "{!plan}"}`
	r := newRig(t, `{}`)
	r.inv.Record = []byte(`{"plan":"free"}`)
	r.expect(steps, `/sync "free"`, "/sync")
	r.inv.Record = []byte(`{"plan":"pro"}`)
	r.expect(steps, `/sync "pro"`)
}

func TestALoopResumesByItemEvenIfItsListHasChanged(t *testing.T) {
	const steps = `
		- {name: sent, each: record.tags, http: {url: "URL/{!item}", json: "{!item}"}}
		- http: {url: URL/end, json: "{!map(sent, .body)}"}`
	r := newRig(t, `{}`)
	r.inv.Record = []byte(`{"tags":["a","a","b"]}`)
	first := r.expect(steps, `/a "a"; /a "a"; /b "b"`, "/b")
	r.inv.Record = []byte(`{"tags":["new","a","b","a"]}`)
	second := r.expect(steps, `/new "new"; /b "b"; /end ["new","a","b","a"]`, "/end")
	r.expect(steps, `/end ["new","a","b","a"]`)
	if first[0].key() == first[1].key() || first[2].key() != second[1].key() {
		t.Error("each item must have a key of its own, which stays when the item moves")
	}
}

func TestEditingThePackBetweenAttempts(t *testing.T) {
	t.Run("an inserted step runs, and a finished one does not run again", func(t *testing.T) {
		r := newRig(t, `{}`)
		before := r.expect(chatThenBilling, "/chat; /billing", "/billing")
		edited := "\n\t\t- http: {url: URL/audit}" + chatThenBilling
		r.expect(edited, "/audit", "/audit")
		after := r.expect(edited, "/audit; /billing")
		if after[1].key() != before[1].key() || after[0].key() == before[0].key() {
			t.Error("keys must follow steps, not positions")
		}
	})
	t.Run("a longer timeout is the same step", func(t *testing.T) {
		r := newRig(t, `{}`)
		before := r.expect(chatThenBilling, "/chat; /billing", "/billing")
		if after := r.expect(
			strings.ReplaceAll(chatThenBilling, "}", ", timeout: 1m}"),
			"/billing",
		); after[0].key() != before[1].key() {
			t.Error("the key changed")
		}
	})
	t.Run("a named step is the same step whatever changes", func(t *testing.T) {
		const steps = ` [{name: chat, http: {url: URL/chat%[1]s}}, {name: bill, http: {url: URL/billing%[1]s}}]`
		r := newRig(t, `{}`)
		before := r.expect(fmt.Sprintf(steps, ""), "/chat; /billing", "/billing")
		if after := r.expect(fmt.Sprintf(steps, "2"), "/billing2"); after[0].key() != before[1].key() {
			t.Error("the key changed")
		}
	})
	t.Run("the only call keeps its key when it is mended", func(t *testing.T) {
		r := newRig(t, `{}`)
		before := r.expect(` [{http: {url: URL/old}}]`, "/old", "/old")
		if after := r.expect(` [{log: mended}, {http: {url: URL/new}}]`, "/new"); after[0].key() != before[0].key() {
			t.Error("the key changed")
		}
	})
	t.Run("a named step that is removed and put back is still finished", func(t *testing.T) {
		const charge, save = `{name: charge, http: {url: URL/charge, json: 7}}`, `{http: {url: URL/save%s}}`
		r := newRig(t, `{}`)
		r.expect(fmt.Sprintf(" ["+charge+", "+save+"]", ""), "/charge 7; /save", "/save")
		r.expect(fmt.Sprintf(" ["+save+"]", ""), "/save", "/save")
		r.expect(fmt.Sprintf(" ["+charge+", "+save+"]", `, json: "{!charge.body}"`), "/save 7")
	})
}

func TestProgressOfAnotherFormat(t *testing.T) {
	r := newRig(t, `{}`)
	r.inv.Progress = []byte(`{"v":2,"done":{}}`)
	if requests, err := r.attempt(
		chatThenBilling,
	); !gaveUp(err) || !strings.Contains(err.Error(), "upgrade") ||
		len(requests) > 0 {
		t.Errorf("newer progress: got %v and %d requests", err, len(requests))
	}
	r.inv.Progress = []byte(`{"page":3}`) // from when the flow was external
	r.expect(chatThenBilling, "/chat; /billing")
}

type publisherFunc func(*flow.Message) error

func (f publisherFunc) Publish(_ context.Context, m *flow.Message) (flow.Receipt, error) {
	return flow.Receipt{}, f(m)
}

func TestACancelledRunStartsNothingMoreAndKeepsItsProgress(t *testing.T) {
	const steps = ` [{publish: {subject: a, json: 1}}, {http: {url: URL/b}}]`
	r := newRig(t, `{}`)
	ctx, cancel := context.WithCancel(t.Context())
	published := 0
	r.deps.Publisher = publisherFunc(func(*flow.Message) error { published++; cancel(); return nil })
	var err error
	r.inv.Progress, err = r.compile(steps).Invoke(ctx, &r.inv)
	if !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	r.expect(steps, "/b")
	if published != 1 {
		t.Errorf("published %d times", published)
	}
}

func TestEveryActionSucceedsOnceAndInOrderWhateverFails(t *testing.T) {
	r := newRig(t, `{}`)
	rapid.Check(t, func(t *rapid.T) {
		var steps, want, got []string
		for i := range rapid.IntRange(1, 5).Draw(t, "steps") {
			subject := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "subject")
			name := rapid.SampledFrom([]string{"", fmt.Sprintf("name: s%d,", i)}).Draw(t, "name")
			items := rapid.SliceOfN(rapid.SampledFrom([]string{"0", "1"}), 0, 3).Draw(t, "items")
			steps = append(
				steps,
				fmt.Sprintf(
					`{%s each: "[%s]", publish: {subject: %s, json: "{!item}"}}`,
					name,
					strings.Join(items, ","),
					subject,
				),
			)
			for _, item := range items {
				want = append(want, subject+item)
			}
		}
		failures := rapid.SliceOfN(rapid.Bool(), 0, 30).Draw(t, "failures")
		ids, failedID := map[string]bool{}, ""
		r.deps.Publisher = publisherFunc(func(m *flow.Message) error {
			if ids[m.ID] || failedID != "" && m.ID != failedID {
				t.Fatalf("%s%s has a used id, or not the id of its failed try", m.Subject, m.Body)
			}
			if len(failures) > 0 {
				fails := failures[0]
				failures = failures[1:]
				if fails {
					failedID = m.ID
					return errors.New("down")
				}
			}
			got, ids[m.ID], failedID = append(got, m.Subject+string(m.Body)), true, ""
			return nil
		})
		set, inv := r.compile(" ["+strings.Join(steps, ", ")+"]"), r.inv
		for err := errors.New("not tried"); err != nil; {
			inv.Progress, err = set.Invoke(t.Context(), &inv)
			if gaveUp(err) {
				t.Fatal(err)
			}
		}
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
