package cli_test

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/ops/cli"
	"github.com/sluice/sluice/testenv"
)

// onCall starts a Sluice in the default data folder, whose destination refuses contact 42.
func onCall(t *testing.T) (author, *testenv.Sluice, *testenv.Destination) {
	t.Helper()
	a, destination := newAuthor(t), testenv.NewDestination(t)
	destination.Answer(func(d testenv.Delivery) int {
		if d.Path == "/42" {
			return http.StatusUnprocessableEntity
		}
		return http.StatusOK
	})
	options := testenv.Options{Pack: `
namespace: crm
signature: none
envelope: {eventKind: .type, rules: [{match: "contact.*", objectKind: contact, sourceId: .id}]}
routes: [{match: "contact.*", flow: sync}]
flows: {sync: {steps: [{http: {method: POST, url: "` + destination.URL + `/{!event.sourceId}"}}]}}
`}
	options.Data, options.Logger = ".sluice", slog.New(slog.DiscardHandler)
	t.Setenv("NATS_URL", "")
	return a, testenv.Start(t, options), destination
}

func TestFindingAndMendingADeadLetter(t *testing.T) {
	a, s, destination := onCall(t)
	s.Sender(t, "crm").Send(t, `[{"type":"contact.changed","id":42,"n":19.10},{"type":"deal\u001b[2J"}]`)
	s.AwaitDead(t, 1)

	a.run("", "doctor", 0, "crm has 1 dead letter")
	a.run("", "status shop", 1, "nothing is known")
	for _, command := range []string{"status", "events"} {
		if out := a.run("", command, 0, "sync", `deal\x1b[2J`); strings.Contains(out, "\x1b") {
			t.Errorf("%s lets a sender's text drive the terminal", command)
		}
	}
	a.run("", "object crm contact 42", 0, "dead", "422")
	a.run("", "object crm contact 43", 1, "nothing is known")
	a.run("", "event 1", 0, "19.10")
	a.run("", "dlq show 1", 0, "19.10", "422")
	a.run("", "dlq show 2", 1, "no dead letter 2")
	a.run("", "dlq list crm --since 1h", 0, "1 dead letter.", "contact 42")
	a.run("", "events --event-kind contact.* --limit 0", 2, "--limit")
	a.run("", "dlq list --event-kind deal.*", 0, "0 dead letters.")
	a.run("", "dlq list --since soon", 2, "neither a time")
	a.run("", "dlq list --reason tired", 2, "must be one of")
	a.run("y\n", "dlq discard crm", 1, "--yes")
	a.run("", "dlq discard --yes", 2, "say which")
	a.run("", "dlq discard crm --dry-run", 0, "Would discard 1 dead letter.", "--through 1 --at-most 1")
	a.run("", "dlq discard crm --at-most 0 --yes", 1, "would now take 1, not 0")
	a.run("", "dlq replay crm --to snyc", 1, `no flow "snyc"; it has sync`)

	var list struct{ Causes []struct{ ID string } }
	if err := json.Unmarshal([]byte(a.run("", "dlq list --json", 0)), &list); err != nil {
		t.Fatal(err)
	}
	destination.Answer(nil)
	a.run("", "dlq replay --cause "+list.Causes[0].ID, 0, "Replayed 1 dead letter.")
	destination.Await(t, 1)
	a.run("", "replay crm --since 1h --dry-run", 0, "Would replay 1 event.", "Skipped: 1.")
	a.run("", "erase crm contact 42 --yes", 0, "Erased 2 events")
	a.run("", "object crm contact 42", 1)

	s.Close()
	a.run("", "doctor", 1, "failed", "is `sluice up` running")
}

func TestTailPrintsWhatItsFilterTakes(t *testing.T) {
	_, s, _ := onCall(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	printed, out := io.Pipe()
	code := make(chan int)
	go func() {
		code <- cli.Run(ctx, "sluice", []string{"tail", "crm", "--outcome", "dead"}, &cli.Terminal{Out: out, Err: out})
	}()
	lines := bufio.NewScanner(printed)
	lines.Scan() // it is watching
	s.Sender(t, "crm").Send(t, `[{"type":"contact.changed","id":1},{"type":"contact.changed","id":42}]`)
	lines.Scan()
	if !strings.Contains(lines.Text(), "contact 42") {
		t.Errorf("it printed %q", lines.Text())
	}
	stop()
	if <-code != 0 {
		t.Error("an interrupt is no failure")
	}
}

func TestBackupAndRestoreOfAnEmbeddedServer(t *testing.T) {
	a, s, destination := onCall(t)
	sender := s.Sender(t, "crm")
	sender.Send(t, `{"type":"contact.changed","id":42}`)
	s.AwaitDead(t, 1)
	a.run("", "pause crm --flow snyc", 1, "no flow")
	a.run("", "pause crm", 0, "Paused.")
	sender.Send(t, `{"type":"contact.changed","id":1}`)
	a.run("", "backup running.zip", 0, "1 dead letter")
	a.run("", "backup running.zip", 1, "exists")
	a.run("", "restore running.zip", 1, "another process")
	s.Close()
	a.run("", "backup stopped.zip", 0, "2 events, 1 unfinished run and 1 dead letter")
	a.run("", "restore stopped.zip", 1, "already has")
	a.run("", "restore .sluice/lock --data other", 1, "not a valid zip")
	if info, err := os.Stat("stopped.zip"); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the backup is not private: %v, %v", info, err)
	}

	for n, name := range []string{"running", "stopped"} {
		a.run("", "restore "+name+".zip --data "+name, 0, "Restored 1 pack")
		s.Config.Data = name
		s.Restart(t)
		s.AwaitDead(t, 1)
		a.run("", "resume crm --data "+name, 0, "Resumed.")
		destination.Await(t, n+1)
	}
}

func TestAFlagNamesTheServerBeforeTheEnvironmentDoes(t *testing.T) {
	a, s, _ := onCall(t)
	a.run("", "backup sluice.zip", 0)
	empty := testenv.NATS(t).URL()
	for _, name := range []string{"NATS_URL", "SLUICE_NATS"} {
		t.Setenv(name, empty)
		a.run("", "pack list", 1, "no Sluice streams")
		a.run("", "pack list --data .sluice", 0, "crm")
		a.run("", "pack list --data elsewhere --nats "+s.NATSURL(), 0, "crm")
		a.run("", "erase crm contact 42 --yes --data .sluice", 0, "Erased")
		a.run("", "restore sluice.zip --data "+name, 0, "Restored")
		a.run("", "pack list", 1, "no Sluice streams")
		t.Setenv(name, "")
	}
}

func TestAnotherServersSettingsAreNotTriedOnTheEmbeddedOne(t *testing.T) {
	a, s, _ := onCall(t)
	t.Setenv("NATS_CREDS", "production.creds")
	a.run("", "pack list", 0, "crm")
	a.run("", "pack list --nats "+s.NATSURL(), 1, "production.creds")
}

func TestCompletion(t *testing.T) {
	a := newAuthor(t)
	a.run("", "completion bash", 0, "-C sluice")
	t.Setenv("COMP_LINE", "sluice dlq replay --dr")
	if out := a.run("", "dlq", 0); out != "--dry-run\n" {
		t.Errorf("it offers %q", out)
	}
}
