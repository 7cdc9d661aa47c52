package e2e

import (
	"archive/zip"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/outbound/accounts"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/testenv"
)

const (
	storeKey     = "a key for the stored fixtures alone"
	storedToken  = "stored-token"
	storedReplay = 6 // events that a job has begun to replay

	lateRoute   = "  - {match: contact.late, flow: paused}\n"
	orphanRoute = "  - {match: contact.orphaned, flow: orphan, retry: *retry}\n"
)

// releasePack is the pack with which the stores are drained.
func releasePack(api, vendor string) string {
	return intake + fmt.Sprintf(`
credentials:
  api: {baseUrl: %q, per: account, bearer: TOKEN, limits: {write: 1000/24h}}
  vendor: {baseUrl: %q, bearer: CRM_SECRET}
reads:
  contact:
    credential: vendor
    http: {method: POST, path: /contacts/batch, json: {ids: "{!ids}"}}
    maxIds: 10
    records: .results
    recordId: .id
routes:
  - {match: contact.changed, flow: sync, coalesce: 500ms, retry: &retry {attempts: 1000, backoff: 1s, maxBackoff: 1s}}
  - {match: contact.paused, flow: paused}
  - {match: contact.held, flow: held}
  - {match: contact.absent, flow: read}
  - {match: contact.planned, flow: planned}
  - {match: contact.followed, flow: renamed, retry: *retry, also: [{flow: beside, retry: *retry}]}
`, api, vendor) + lateRoute + orphanRoute + strings.ReplaceAll(`
flows:
  sync: &twoSteps
    steps:
      - {name: first, http: {CALL, path: /first, json: {}}}
      - {name: second, http: {CALL, path: /second, json: "{!map(payloads, .eventId)}"}}
  held: *twoSteps
  renamed: *twoSteps
  beside: *twoSteps
  orphan: *twoSteps
  paused: {steps: [{http: {CALL, path: /paused, json: ["{!payload.eventId}", "{!len(payload.text)}"]}}]}
  read: {steps: [{http: {CALL, path: /read, json: ["{!record.id}"]}}]}
  planned: {external: true}
`, "CALL", "credential: api, endpointClass: write, method: POST")
}

// waitingCalls returns the calls that are still to be made for the work in the
// store of a format. No first step is among them, since all have finished.
func waitingCalls(format int) []string {
	calls := []string{
		`/paused["framed",1]`, `/paused["large",2000000]`, `/paused["produced",1]`, `/paused["small",1]`,
		`/second["dead"]`, `/second["retrying 1","retrying 2"]`, `/paused["behind",1]`,
	}
	if format >= 2 {
		calls = append(calls, `/paused["kept",1]`, `/second["held"]`, `/read["absent"]`, `/planned["planned"]`,
			`/second["followed"]`, `/second["followed"]`, `/second["orphaned"]`)
		for n := range storedReplay {
			calls = append(calls, fmt.Sprintf(`/paused["late %d",1]`, n))
		}
	}
	return slices.Sorted(slices.Values(calls))
}

// Each store was written by a release, with work in every state. None is ever changed.
func TestStoresOfEveryReleaseOpenAndDrain(t *testing.T) {
	t.Setenv(accounts.KeySecret, storeKey)
	for format := 1; format <= newestFormat; format++ {
		t.Run(storePath(format), func(t *testing.T) { drainStore(t, format) })
	}
}

func storePath(format int) string { return fmt.Sprintf("testdata/store-%d.zip", format) }

func drainStore(t *testing.T, format int) {
	archive, data := must(zip.OpenReader(storePath(format))), t.TempDir()
	defer archive.Close()
	if err := os.CopyFS(filepath.Join(data, "jetstream"), archive); err != nil {
		t.Fatal(err)
	}
	api, vendor := testenv.NewDestination(t), testenv.NewVendor(t, testenv.VendorLimits{})
	vendor.Edit(signingSecret, "absent")
	planned := sluice.Func(func(ctx context.Context, in sluice.Input[any, any]) error {
		body := strings.NewReader(fmt.Sprintf("[%q]", in.Event.EventID))
		request := must(http.NewRequestWithContext(ctx, http.MethodPost, api.URL+"/planned", body))
		request.Close = true
		return must(http.DefaultClient.Do(request)).Body.Close()
	})
	w := start(t, "", testenv.Options{
		Pack:   releasePack(api.URL, vendor.URL),
		Config: sluice.Config{Data: data, Flows: map[string]sluice.Flow{"crm.planned": planned}},
	})
	if letter := w.AwaitDead(t, 1)[0]; letter.Envelope.EventID != "dead" || letter.Reason != pipeline.ReasonRefused {
		t.Errorf("the letter is %+v", letter)
	}
	w.Control(t, "dlq.replay", `{"namespace":"crm"}`)
	w.Control(t, "resume", `{"namespace":"crm","flow":"paused"}`)

	want := waitingCalls(format)
	api.Await(t, len(want))
	testenv.Eventually(t, "no work and no job is left", func() bool {
		status := w.Control(t, "status", `{"namespace":"crm"}`)
		jobs, _ := status["jobs"].([]any)
		return len(jobs) == 0 && status["namespaces"].([]any)[0].(map[string]any)["backlog"] == 0.0
	})
	var got []string
	for _, d := range api.Await(t, len(want)) {
		got = append(got, d.Path+d.Body)
		if token := d.Header.Get("Authorization"); d.Path != "/planned" && token != "Bearer "+storedToken {
			t.Errorf("the account's token is %q", token)
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
	for _, outcome := range []string{"done", "unrouted"} {
		object := fmt.Sprintf(`{"namespace":"crm","account":"acme","objectKind":"contact","sourceId":%q}`, outcome)
		if history := fmt.Sprint(w.Control(t, "object", object)); !strings.Contains(history, "outcome:"+outcome) {
			t.Errorf("the history of %s is %s", outcome, history)
		}
	}
}
