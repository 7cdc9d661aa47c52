package deploy_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/internal/rig/fleet"
)

func TestMain(m *testing.M) { leak.Check(m) }

var build = sync.OnceValues(func() (string, error) { return fleet.Build(context.Background()) })

// A site is a fleet, and the folder that make-secrets made for it.
type site struct {
	*fleet.Fleet
	secrets string
}

func newSite(t *testing.T) (context.Context, *site) {
	t.Helper()
	if testing.Short() {
		t.Skip("it runs real processes")
	}
	bin, err := build()
	must(t, err)
	s := &site{fleet.New(bin, t.TempDir()), filepath.Join(t.TempDir(), "secrets")}
	t.Cleanup(func() {
		for _, p := range s.Processes() {
			if t.Failed() {
				log := p.Log()
				t.Logf("the log of %s ends:\n%s", p.Name, log[max(0, len(log)-2000):])
			}
		}
		s.Close()
	})
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	if out, err := exec.CommandContext(ctx, "./make-secrets", s.secrets, "nats-1", "::1").CombinedOutput(); err != nil {
		t.Fatalf("make-secrets: %v: %s", err, out)
	}
	return ctx, s
}

func (s *site) file(name string) string { return filepath.Join(s.secrets, name) }

// env returns the variables of a user or of "nats".
func (s *site) env(t *testing.T, name string) []string {
	t.Helper()
	pairs, err := os.ReadFile(s.file(name + ".env"))
	must(t, err)
	return append(strings.Fields(string(pairs)), "NATS_CA="+s.file("ca.crt"))
}

func write(t *testing.T, path, content string) string {
	t.Helper()
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
