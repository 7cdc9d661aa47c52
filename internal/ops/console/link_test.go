package console_test

import (
	"bufio"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/ops/cli"
	"github.com/sluice/sluice/internal/ops/console"
	"github.com/sluice/sluice/testenv"
)

// linkOfUp runs `sluice up` with its output in a pipe, and returns the console's link.
func linkOfUp(t *testing.T, data string) (link string) {
	t.Helper()
	packs := t.TempDir()
	if err := os.WriteFile(
		filepath.Join(packs, "crm.yaml"),
		[]byte(crmPack(testenv.NewDestination(t))),
		0o600,
	); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	output, pipe := io.Pipe()
	go func() {
		defer pipe.Close()
		const anyPort = "127.0.0.1:0"
		args := []string{
			"up",
			"--packs",
			packs,
			"--data",
			data,
			"--listen",
			anyPort,
			"--admin",
			anyPort,
			"--nats-listen",
			anyPort,
		}
		cli.Run(ctx, "sluice", args, &cli.Terminal{Out: pipe, Err: t.Output()})
	}()
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if _, rest, ok := strings.Cut(lines.Text(), "Console "); ok {
			link = strings.TrimSpace(rest)
			stop()
		}
	}
	return link
}

func TestUpKeepsTheTokenOutOfOutputThatMayBeALog(t *testing.T) {
	data := t.TempDir()
	if link := linkOfUp(
		t,
		data,
	); !strings.HasSuffix(
		link,
		"/#token=$(cat "+filepath.Join(data, console.TokenFile)+")",
	) {
		t.Errorf("with a generated token, the link is %q", link)
	}
	t.Setenv(console.TokenSecret, "a-long-enough-token")
	if link := linkOfUp(t, data); !strings.HasSuffix(link, "/#token=$SLUICE_CONSOLE_TOKEN") {
		t.Errorf("with a chosen token, the link is %q", link)
	}
}
