package e2e

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/ops/cli"
	"github.com/sluice/sluice/internal/rig/port"
	"github.com/sluice/sluice/testenv"
)

func TestWhatStopsAStartIsSaidInOneLine(t *testing.T) {
	t.Parallel()
	running := start(t, "", testenv.Options{})
	taken := must(url.Parse(running.AdminURL())).Host
	closed := must(port.Reserve())
	defer closed.Release()
	broken := t.TempDir()
	if err := os.WriteFile(filepath.Join(broken, "crm.yaml"), []byte(intake+"routs: []\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ flag, value, says string }{
		{"--listen", taken, "--listen"},
		{"--admin", taken, "--admin"},
		{"--nats-listen", taken, "--nats-listen"},
		{"--data", running.Config.Data, "another process"},
		{"--nats", "nats://user:planted@" + closed.Address(), closed.Address()},
		{"--nats", "nats://user:plan ted%@host", "NATS URL"},
		{"--packs", broken, "crm.yaml:10"},
		{"--packs", filepath.Join(broken, "missing"), "missing"},
		{"--max-store", "1MB", "64 MiB"},
		{"--max-store", "plenty", "size"},
		{"--public-url", "example.com", "https://"},
	} {
		var out strings.Builder
		code := cli.Run(t.Context(), "sluice", []string{
			"up", "--packs", running.Config.Packs, "--data", t.TempDir(),
			"--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--nats-listen", "127.0.0.1:0", c.flag, c.value,
		}, &cli.Terminal{Out: &out, Err: &out})
		got := out.String()
		oneLine := strings.Count(got, "\n") == 1
		if code == 0 || !oneLine || !strings.Contains(got, c.says) || strings.Contains(got, "plan") {
			t.Errorf("%s %s: exit %d: %s", c.flag, c.value, code, got)
		}
	}
}

func TestDataFilesArePrivate(t *testing.T) {
	t.Parallel()
	w := start(t, "", testenv.Options{Config: sluice.Config{Data: filepath.Join(t.TempDir(), "data")}})
	w.sender.Send(t, change(1, 1))
	w.Await(t, 1)
	w.Close()
	err := filepath.Walk(w.Config.Data, func(path string, info os.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
