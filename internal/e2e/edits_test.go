package e2e

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/ops/cli"
	"github.com/sluice/sluice/internal/rig/edits"
	"github.com/sluice/sluice/testenv"
)

var firstEditSeed = flag.Uint64("edit-seed", 1, "the first seed of the tests that edit a pack at random")

// An operator reaches a Sluice by its webhooks and commands.
type operator struct{ sluice *testenv.Sluice }

func (o operator) Post(ctx context.Context, namespace string, body []byte) error {
	url := o.sluice.WebhookURL(namespace)
	request := must(http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body)))
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the webhook got %s", response.Status)
	}
	return nil
}

func (o operator) Command(ctx context.Context, args ...string) (string, error) {
	return o.typing(ctx, "", args...)
}

// typing is like Command, with a standard input.
func (o operator) typing(ctx context.Context, input string, args ...string) (string, error) {
	var out, complaint strings.Builder
	args = append(args, "--data", o.sluice.Config.Data)
	terminal := &cli.Terminal{In: strings.NewReader(input), Out: &out, Err: &complaint}
	if code := cli.Run(ctx, "sluice", args, terminal); code != 0 {
		return "", fmt.Errorf("exit %d: %s%s", code, &out, &complaint)
	}
	return out.String(), nil
}

// editFor runs a trial whose edits go on for a time.
func editFor(t *testing.T, d time.Duration, seed uint64, drawn ...edits.Edit) edits.Verdict {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	// The outages cause thousands of warnings.
	errorsOnly := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	s := testenv.Start(t, testenv.Options{
		Config: sluice.Config{Logger: errorsOnly}, Pack: intake,
		SecretValues: map[string]string{"CRM_SECRET": signingSecret, edits.RunnerSecret: "the-only-process"},
	})
	trial := must(edits.Start(ctx, operator{s}, seed, t.TempDir(), t.Output()))
	defer trial.Close()
	playing, stop := context.WithTimeout(ctx, d)
	defer stop()
	if err := trial.Play(ctx, drawn, playing.Done()); err != nil {
		t.Fatal(err)
	}
	if err := trial.Mend(ctx); err != nil {
		t.Error(err)
	}
	verdict := trial.Judge(edits.NoCrashes{})
	for _, breach := range verdict.Breaches[:min(5, len(verdict.Breaches))] {
		t.Errorf("%s: %s%s", breach.Rule, breach.Detail, breach.Calls)
	}
	t.Logf("%d events, %d runs followed a rename, %d were replayed, %d breaches",
		verdict.Events, verdict.Followed, verdict.Replayed, len(verdict.Breaches))
	return verdict
}

// It runs apart from the other tests. A Sluice that is starved of the processor
// loses its leases, and then repeats work as after a crash.
func TestNoEditOfAPackEndsWorkOrRepeatsAFinishedStep(t *testing.T) {
	var followed, replayed atomic.Int64
	var seeds sync.WaitGroup // they mostly wait, so they need not share the slots of parallel tests
	for seed := *firstEditSeed; seed < *firstEditSeed+4; seed++ {
		seeds.Go(func() {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				verdict := editFor(t, 15*time.Second, seed, edits.Everyday...)
				followed.Add(int64(verdict.Followed))
				replayed.Add(int64(verdict.Replayed))
			})
		})
	}
	seeds.Wait()
	if followed.Load() == 0 || replayed.Load() == 0 {
		t.Errorf("the edits met too little work: %d runs followed a rename, and %d were replayed",
			followed.Load(), replayed.Load())
	}
}

func TestWorkThatLostItsFlowIsReplayedToAnother(t *testing.T) {
	if testing.Short() {
		t.Skip("such work waits a minute for its flow")
	}
	t.Parallel()
	verdict := editFor(t, 6*time.Second, *firstEditSeed, edits.RenameAll, edits.Move)
	if verdict.Followed == 0 || verdict.Replayed == 0 {
		t.Error("no run that had begun lost its flow")
	}
}
