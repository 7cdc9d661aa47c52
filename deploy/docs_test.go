package deploy_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/ops/cli"
)

func TestDocsListEveryFlagOfTheRunningPrograms(t *testing.T) {
	page, err := os.ReadFile("../docs/deployment.md")
	must(t, err)
	var help strings.Builder
	for program, args := range map[string]string{
		"sluice": "up --help", "ingest": "--help", "dispatch": "--help", "flowrunner": "--help",
	} {
		cli.Run(t.Context(), program, strings.Fields(args), &cli.Terminal{Out: &help, Err: &help})
	}
	variables := regexp.MustCompile(`\$SLUICE_(\w+)`).FindAllStringSubmatch(help.String(), -1)
	if len(variables) == 0 {
		t.Fatalf("the help names no variable:\n%s", &help)
	}
	for _, variable := range variables {
		flag := strings.ReplaceAll(strings.ToLower(variable[1]), "_", "-")
		if !strings.Contains(string(page), "| `--"+flag+"` | `SLUICE_"+variable[1]+"` |") {
			t.Errorf("--%s is not in the table", flag)
		}
	}
}
