package examples_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/testenv"
)

func startShop(t *testing.T) (s *testenv.Sluice, order func(id, payload string)) {
	t.Helper()
	s = testenv.Start(t, testenv.Options{Pack: readFile(t, "external-worker/pack.yaml")})
	js := s.JetStream(t)
	return s, func(id, payload string) {
		body := fmt.Appendf(nil, `{"objectKind":"order","sourceId":%q,"payload":%s}`, id, payload)
		_, err := js.Publish(t.Context(), "sluice.in.shop.order.paid", body)
		check(t, err)
	}
}

// startWorker runs a program until the test ends. It returns a function that
// waits for a line of its output that holds some text.
func startWorker(t *testing.T, s *testenv.Sluice, program string, args ...string) (await func(text string)) {
	t.Helper()
	output, input, err := os.Pipe()
	check(t, err)
	check(t, output.SetReadDeadline(time.Now().Add(time.Minute)))
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = append(os.Environ(), "NATS_URL="+s.NATSURL(), "XDG_CONFIG_HOME="+t.TempDir())
	cmd.Stdout, cmd.Stderr = input, input
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, 5*time.Second
	check(t, cmd.Start())
	check(t, input.Close())
	t.Cleanup(func() { _ = cmd.Wait(); output.Close() })

	lines := bufio.NewScanner(output)
	return func(text string) {
		t.Helper()
		for lines.Scan() {
			t.Log(lines.Text())
			if strings.Contains(lines.Text(), text) {
				return
			}
		}
		t.Fatalf("%s never printed %q", program, text)
	}
}

func TestNodeWorker(t *testing.T) {
	if _, err := os.Stat("external-worker/node_modules"); err != nil {
		t.Skip("the Node.js worker is not installed: run npm ci in examples/external-worker")
	}
	t.Parallel()
	s, order := startShop(t)
	order("1", `{"address":"Oslo"}`) // before there is a worker
	await := startWorker(t, s, "node", "external-worker/worker.js")
	await("shipped order 1 to Oslo")

	// Longer than a dispatcher waits for a silent worker. Had it given up, the
	// worker would have dropped the run, and it would never finish.
	order("2", `{"address":"Lima","packingSeconds":11}`)
	order("2", `{"address":"Lima again"}`)

	due := time.Now().Add(time.Second).Truncate(time.Millisecond)
	order("3", fmt.Sprintf(`{"address":"Pune","notBefore":%q}`, due.Format(time.RFC3339Nano)))
	await("shipped order 3 to Pune")
	if time.Now().Before(due) {
		t.Error("order 3 was shipped early")
	}

	order("4", `{}`)
	letter := s.AwaitDead(t, 1)[0]
	if letter.Envelope.SourceID != "4" || letter.LastError != "the order has no address" {
		t.Errorf("got the dead letter %+v", letter)
	}
	await("shipped order 2 to Lima (")
	await("shipped order 2 to Lima again")
}

func TestNATSReplyOneLiner(t *testing.T) {
	if _, err := exec.LookPath("nats"); err != nil {
		t.Skip("the nats CLI is not installed")
	}
	t.Parallel()
	s, order := startShop(t)
	order("1", `{"step":"first"}`)
	order("1", `{"step":"second"}`)
	await := startWorker(t, s, "nats", "reply", "sluice.flow.shop.ship", `{"outcome":"done"}`)
	await(`"payload":{"step":"first"}`)
	await(`"payload":{"step":"second"}`) // which runs only once the first has ended
	s.AwaitDead(t, 0)
}
