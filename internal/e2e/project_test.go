package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/pack"
)

const root = "../.."

func pages(t *testing.T) map[string]string {
	t.Helper()
	texts := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*.md"} {
		for _, path := range must(filepath.Glob(filepath.Join(root, pattern))) {
			texts[path] = string(must(os.ReadFile(path)))
		}
	}
	return texts
}

func TestEveryPackInTheDocsLoads(t *testing.T) {
	blocks, isPack := regexp.MustCompile("(?s)```yaml\n(.*?)```"), regexp.MustCompile(`(?m)^namespace:`)
	loaded := 0
	for path, text := range pages(t) {
		for _, block := range blocks.FindAllStringSubmatch(text, -1) {
			if !isPack.MatchString(block[1]) {
				continue
			}
			if _, err := pack.Parse(path, []byte(block[1])); err != nil {
				t.Errorf("%v\nin:\n%s", err, block[1])
			}
			loaded++
		}
	}
	if loaded == 0 {
		t.Error("found no packs")
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	links := regexp.MustCompile(`\]\(([^):#\s]+)(#[^)]*)?\)`)
	for path, text := range pages(t) {
		for _, link := range links.FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), link[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}

func TestTheDomainKnowsNoNATSAndNoSQL(t *testing.T) {
	const eachImport = `{{range .Imports}}{{$.ImportPath}} imports {{.}}{{"\n"}}{{end}}`
	list := exec.CommandContext(t.Context(), "go", "list", "-f", eachImport, "./pipeline/...")
	list.Dir = root
	imports := string(must(list.Output()))
	forbidden := regexp.MustCompile(`.* imports .*(nats|sql|pgx|/streams|/routecache|/internal/app).*`)
	if found := forbidden.FindAllString(imports, -1); found != nil || imports == "" {
		t.Error(strings.Join(found, "\n"))
	}
}
