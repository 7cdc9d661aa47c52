// Command demo is `make demo`: it runs `sluice up` between a stand-in CRM and
// a mirror of its contacts, and shows what happens.
package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"golang.org/x/term"

	"github.com/sluice/sluice/internal/rig/fleet"
	"github.com/sluice/sluice/internal/rig/standin"
)

const packDir = "examples/demo"

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout)
	stop()
	if err != nil {
		log.Fatal("demo: ", err)
	}
}

func run(ctx context.Context, out *os.File) error {
	bin, err := filepath.Abs("bin")
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "sluice-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	d := &demo{
		out: out, redraws: term.IsTerminal(int(out.Fd())), mirror: &mirror{versions: map[string]int{}},
		crm: &standin.CRM{MaxIDs: 100, Limit: 100, Window: 10 * time.Second, Latency: 30 * time.Millisecond},
	}
	crmServer, mirrorServer := httptest.NewServer(d.crm), httptest.NewServer(d.mirror)
	defer crmServer.Close()
	defer mirrorServer.Close()
	processes := fleet.New(bin, dir)
	defer processes.Close()
	fmt.Fprintf(out, "$ sluice up --packs %s\n", packDir)
	token := rand.Text()
	sluice, err := processes.Start(ctx, fleet.Command{
		Program: "sluice", Args: []string{"up", "--packs", packDir},
		Env: []string{
			"CRM_SECRET=" + signingSecret, "CRM_TOKEN=" + account, "SLUICE_CONSOLE_TOKEN=" + token,
			"CRM_API=" + crmServer.URL, "MIRROR=" + mirrorServer.URL,
		},
	})
	if err != nil {
		return err
	}
	d.hookURL = sluice.Webhooks + "/hooks/crm"
	fmt.Fprintln(out, "Webhooks arrive at", d.hookURL)

	if err := d.singleEdits(ctx); err != nil {
		return err
	}
	if err := d.bulkEdit(ctx); err != nil {
		return err
	}
	if term.IsTerminal(int(os.Stdin.Fd())) {
		linger(ctx, out, sluice, token)
	} else {
		fmt.Fprintln(out, "\nOn a terminal the demo stays up, with a link to the console.")
	}
	return sluice.Stop(context.WithoutCancel(ctx))
}

// linger keeps Sluice up for someone who wants to look around.
func linger(ctx context.Context, out io.Writer, sluice *fleet.Process, token string) {
	fmt.Fprintln(out, "\nSluice is still up. Have a look:")
	fmt.Fprintf(out, "  the console, at %s/#token=%s\n", sluice.Admin, token)
	fmt.Fprintln(out, "  bin/sluice status --data", sluice.Data)
	fmt.Fprintln(out, "  bin/sluice object crm contact 42 --data", sluice.Data)
	fmt.Fprintln(out, "Press Enter to stop.")
	ctx, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		bufio.NewScanner(os.Stdin).Scan()
	}()
	<-ctx.Done()
}
