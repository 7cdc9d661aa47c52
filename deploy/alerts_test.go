package deploy_test

import (
	"os/exec"
	"strings"
	"testing"
)

func TestAlertsFireOnTheVerdict(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("skipped: promtool is not on PATH")
	}
	for _, args := range []string{"check rules monitoring/alerts.yaml", "test rules monitoring/alerts_test.yaml"} {
		out, err := exec.CommandContext(t.Context(), "promtool", strings.Fields(args)...).CombinedOutput()
		if err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, out)
		}
	}
}
