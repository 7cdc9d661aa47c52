package flow_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/flow"
	"github.com/sluice/sluice/internal/pack"
)

// large is a payload, and so an echoed reply, that is too large to keep whole.
var large = fmt.Sprintf(`{"doc":%q,"id":7,"lines":[{"sku":"a","n":2,"text":%[1]q},{"sku":"b","n":3,"tags":["x"]}]}`,
	strings.Repeat("z", 20_000))

// thenSend returns a flow whose step "got" echoes the payload, and whose next sends a formula's value.
func thenSend(gotKeys, method, formula string) string {
	return fmt.Sprintf(` [{name: got, %s http: {method: %s, url: URL/got, json: "{!payload}"}},`+
		` {http: {url: URL/put, json: "{!%s}"}}]`, gotKeys, method, formula)
}

func paths(requests []request) (all string) {
	for _, r := range requests {
		all += r.path
	}
	return all
}

func TestOnlyWhatIsReadOfALargeResultIsKept(t *testing.T) {
	for formula, want := range map[string]string{
		`got.body.id`:                                 `7`,
		`got?.body['id'] + got.status`:                `207`,
		`got.body.missing.deep ?? 'none'`:             `"none"`,
		`got.body.lines[1].sku`:                       `"b"`,
		`len(got.body.lines)`:                         `2`,
		`map(got.body.lines, .sku)`:                   `["a","b"]`,
		`sum(got.body.lines, .n * #index)`:            `3`,
		`count(got.body.lines, len(.tags ?? []) > 0)`: `1`,
	} {
		r, steps := newRig(t, large), thenSend("", "POST", formula)
		r.expect(steps, "/got "+large+"; /put "+want, "/put")
		if len(r.inv.Progress) > 2000 {
			t.Errorf("%s keeps %d bytes", formula, len(r.inv.Progress))
		}
		r.expect(steps, "/put "+want, "/put")
		r.expect(steps, "/put "+want)
	}
}

func TestWhatOnlyFinishedStepsReadIsNotKept(t *testing.T) {
	r := newRig(t, large)
	steps := strings.TrimSuffix(thenSend("", "POST", "len(got.body.doc)"), "]") + ", {http: {url: URL/last}}]"
	r.expect(steps, "/got "+large+"; /put 20000; /last", "/last")
	if len(r.inv.Progress) > 2000 {
		t.Errorf("it keeps %d bytes", len(r.inv.Progress))
	}
	r.expect(steps, "/last")
}

func TestAFormulaGivesTheSameAfterItsInputWasTrimmed(t *testing.T) {
	r := newRig(t, large)
	wrappers := []string{
		"%s.body",
		"%s.lines",
		"%s.id",
		"%s.sku",
		"%s.tags",
		"%s.doc",
		"%s[0]",
		"%s[1]",
		"%s[-1]",
		"%s['*']",
		"%s['i' + 'd']",
		"%s?.n",
		"(%s ?? [])",
		"len(%s)",
		"keys(%s)",
		"last(%s)",
		"map(%s, .sku)",
		"map(%s, .body)",
		"map(%s, #index)",
		"map(%s, map(.tags, #))",
		"filter(%s, .n > 2)",
		"any(%s, .n == 2)",
		"sum(%s, .n)",
		"(let got = %s; got.id)",
	}
	rapid.Check(t, func(t *rapid.T) {
		each := rapid.SampledFrom([]string{"", `each: "[1, 2]",`}).Draw(t, "each")
		formula := map[bool]string{true: "got.body", false: "got[1].body"}[each == ""]
		formula = rapid.SampledFrom([]string{"got", formula, formula + ".lines"}).Draw(t, "start")
		for _, wrapper := range rapid.SliceOfN(rapid.SampledFrom(wrappers), 0, 3).Draw(t, "wrappers") {
			formula = fmt.Sprintf(wrapper, formula)
		}
		steps := thenSend(each, "POST", formula)
		r.inv.Progress = nil
		first, firstErr := r.attempt(steps, "/put")
		for range 2 {
			again, err := r.attempt(steps, "/put")
			if fmt.Sprint(err) != fmt.Sprint(firstErr) || len(again) > 1 ||
				len(again) == 1 && again[0].body != first[len(first)-1].body {
				t.Fatalf("%s gave %.200v, and then %.200v in %s", formula, firstErr, err, paths(again))
			}
		}
	})
}

func TestAnEditThatReadsMoreRepeatsNoEffect(t *testing.T) {
	for _, c := range []struct{ name, payload, gotKeys, method, formula, wantPaths, wantErr string }{
		{"a small result is whole", `{"id":1}`, "", "POST", "got", "/put", ""},
		{"so are a small loop's", `{"id":1}`, `each: "[1, 2]",`, "POST", "got[1].body", "/put", ""},
		{"small fields stay beside large ones", large, "", "POST", "got.body.id", "/put", ""},
		{"a GET is done again", large, "", "GET", "got.body.doc", "/got/put", ""},
		{"a POST is not", large, "", "POST", "got.body.doc", "", "reads got.body.doc, which was not kept"},
		{"nor a loop of them", large, `each: "[1, 2]",`, "POST", "got[1].body", "", "reads got.*.body,"},
	} {
		r := newRig(t, c.payload)
		if _, err := r.attempt(thenSend(c.gotKeys, c.method, "1"), "/put"); err == nil {
			t.Fatal("it did not fail")
		}
		edited := thenSend(c.gotKeys, c.method, c.formula)
		requests, err := r.attempt(edited)
		if paths(requests) != c.wantPaths || gaveUp(err) != (c.wantErr != "") ||
			!strings.Contains(fmt.Sprint(err), c.wantErr) {
			t.Errorf("%s: got %s and %v", c.name, paths(requests), err)
		}
		if c.wantErr == "" {
			continue
		}
		// Both ways to go on, as a replay would.
		r.expect(thenSend(c.gotKeys, c.method, "1"), "/put 1")
		renamed := strings.NewReplacer("name: got", "name: again", "{!got", "{!again").Replace(edited)
		if requests, err := r.attempt(renamed); err != nil || !strings.HasPrefix(paths(requests), "/got") {
			t.Errorf("%s, renamed: got %s and %v", c.name, paths(requests), err)
		}
	}
}

func TestALoopThatWasTrimmedHalfwayDoesNotPassForWhole(t *testing.T) {
	const steps = ` [{name: got, each: "['a', 'b']", http: {url: "URL/{!item}", json: "{!item == 'a' ? payload : 1}"}},` +
		` {http: {url: URL/put, json: "{!%s}"}}]`
	r, statuses := newRig(t, large), fmt.Sprintf(steps, "map(got, .status)")
	r.expect(statuses, "/a "+large+"; /b 1", "/b")
	r.expect(statuses, "/b 1; /put [200,200]", "/put")
	if requests, err := r.attempt(fmt.Sprintf(steps, "got[0].body.doc")); !gaveUp(err) || len(requests) > 0 {
		t.Errorf("got %v after %s", err, paths(requests))
	}
	r.expect(statuses, "/put [200,200]")
}

func TestProgressStoredByTheFirstReleaseOpens(t *testing.T) {
	const steps = ` [{name: chat, http: {url: URL/chat, json: 1}}, {name: bill, http: {url: URL/bill, json: 1}},` +
		` {http: {url: URL/put, json: "{!%s}"}}]`
	r := newRig(t, `{}`)
	r.inv.Progress = []byte(`{"done":{"http:bill":[{"status":200,"headers":{},"body":{"id":7}}],"http:chat":[]},"v":1}`)
	r.expect(fmt.Sprintf(steps, "bill.body"), `/put {"id":7}`)
	if requests, err := r.attempt(fmt.Sprintf(steps, "chat.status")); !gaveUp(err) || len(requests) > 0 {
		t.Errorf("a result that was not kept: got %v after %s", err, paths(requests))
	}
}

func TestProgressIsCarriedToAnotherFlowUnlessANameMeansAnotherStep(t *testing.T) {
	p, err := pack.Parse("test.yaml", []byte(`
namespace: crm
webhook: false
flows:
  old: {steps: [{name: same, log: a}, {name: other, log: b}]}
  new: {steps: [{name: same, log: a}, {name: other, log: c}]}`))
	if err != nil {
		t.Fatal(err)
	}
	const kept = `"log:same":[{"a":1},[["a"]]]`
	earlier := json.RawMessage(`{"done":{"log:other/x1":[],` + kept + `},"v":1}`)
	for from, want := range map[string]string{"removed": string(earlier), "old": `{"done":{` + kept + `},"v":1}`} {
		if got := flow.Carry(p, from, "new", earlier); string(got) != want {
			t.Errorf("from %s: got %s, want %s", from, got, want)
		}
	}
}
