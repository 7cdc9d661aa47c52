package examples_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/packtest"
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
