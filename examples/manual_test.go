package examples_test

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/packtest"
	"github.com/sluice/sluice/testenv"
)

// yamlWith returns the block of YAML in a page of the manual that holds text.
func yamlWith(t *testing.T, page, text string) string {
	t.Helper()
	for block := range strings.SplitSeq(readFile(t, "../docs/"+page), "```") {
		if yaml, ok := strings.CutPrefix(block, "yaml\n"); ok && strings.Contains(yaml, text) {
			return yaml
		}
	}
	t.Fatalf("%s has no YAML with %s", page, text)
	return ""
}

func TestTheTutorialLeavesNoStaleRowWhateverTheOrder(t *testing.T) {
	api := serveRecords(t, map[string]string{
		"/v1/customers/cus_1": `{"id":"cus_1","deleted":true}`,
		"/v1/customers/cus_2": `{"id":"cus_2","email":"new"}`,
	})
	file, done := filepath.Join(t.TempDir(), "stripe.db"), testenv.NewDestination(t)
	tutorial := strings.Replace(yamlWith(t, "first-pack.md", "into customers"), "stripe.db", file, 1)
	// The last event of each customer tells when all before it have ended.
	tutorial = strings.Replace(tutorial, "routes:\n", "routes:\n  - {match: last, flow: tell}\n", 1)
	tutorial += fmt.Sprintf("  tell: {steps: [{http: {url: %q}}]}\ncredentials: {stripe: {baseUrl: %q}}", done.URL, api)
	s := testenv.Start(t, testenv.Options{
		Pack: tutorial, SecretValues: map[string]string{"STRIPE_WEBHOOK_SECRET": "whsec_test", "STRIPE_API_KEY": "rk"},
	})
	stripe := s.Sender(t, "stripe")
	for i, e := range []struct{ kind, id, email string }{
		{"customer.deleted", "cus_1", "gone"}, {"customer.updated", "cus_1", "old"}, {"last", "cus_1", ""},
		{"customer.updated", "cus_2", "new"}, {"customer.created", "cus_2", "old"}, {"last", "cus_2", ""},
	} {
		const event = `{"id":"evt_%d","type":%q,"data":{"object":{"object":"customer","id":%q,"email":%q}}}`
		stripe.Send(t, fmt.Sprintf(event, i, e.kind, e.id, e.email))
	}
	done.Await(t, 2)

	db, err := sql.Open("sqlite3", "file:"+file+"?mode=ro")
	check(t, err)
	defer db.Close()
	var rows string
	check(t, db.QueryRowContext(t.Context(), `select group_concat(id || ' ' || email) from customers`).Scan(&rows))
	if rows != "cus_2 new" {
		t.Errorf("the table holds %s", rows)
	}
	s.AwaitDead(t, 0)
}

func TestTheManualsEchoFilterDropsOnlyOurOwnChanges(t *testing.T) {
	const rest = "extends: hubspot\nnamespace: crm\nflows: {sync: {external: true}, audit: {external: true}}"
	p, err := pack.Parse("crm.yaml", []byte(yamlWith(t, "packs.md", "changeSource")+rest))
	check(t, err)
	suite, err := packtest.ParseSuite("crm.test.yaml", []byte(`
cases:
  - request:
      json:
        - &ours {subscriptionType: contact.creation, objectId: 1, appId: 7, changeSource: INTEGRATION, sourceId: "7"}
        - {<<: *ours, sourceId: "8"}
        - {<<: *ours, changeSource: IMPORT}
        - {subscriptionType: contact.creation, objectId: 1, changeSource: INTEGRATION}
    events: [{flow: ""}, {flow: sync}, {flow: sync}, {flow: sync}]`))
	check(t, err)
	for _, difference := range suite.Run(t.Context(), p, suite.Cases[0]) {
		t.Error(difference)
	}
}
