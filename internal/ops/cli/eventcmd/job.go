package eventcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/cli/flags"
	"github.com/sluice/sluice/internal/ops/cli/ui"
	"github.com/sluice/sluice/pipeline"
)

var errEndedEarly = errors.New("the job ended early")

// runJob starts or finds a job, follows it to its end and prints its counts.
func runJob[Request any](
	ctx context.Context, term *ui.Terminal, f flags.Operator,
	start func(context.Context, api.Asker, Request) (*api.Job, error), request Request,
) error {
	follow := func(ctx context.Context, client api.Asker, request Request) (*api.Job, error) {
		bar := ui.NewProgress(term)
		defer bar.Close()
		job, err := start(ctx, client, request)
		for err == nil && !job.Done {
			id := job.ID
			bar.Show(job.Step, job.Progress, job.Total)
			concur.Sleep(ctx, ui.FollowEvery)
			if job, err = api.OpJob.Call(ctx, client, api.JobRequest{Job: id}); ctx.Err() != nil {
				return nil, fmt.Errorf("the job goes on: follow it with `sluice job %s`, or stop it by adding --cancel", id)
			}
		}
		return job, err
	}
	job, err := flags.Ask(ctx, term, f, follow, request, showJob)
	if err == nil && job.Error != "" {
		return fmt.Errorf("%w: %s", errEndedEarly, job.Error)
	}
	return err
}

func showJob(out io.Writer, job *api.Job) {
	verb := func(done, would string) string {
		if job.DryRun {
			return "Would " + would
		}
		return done
	}
	switch n := job.Erased; job.Operation {
	case "dlq.discard":
		fmt.Fprintf(out, "%s %s.\n", verb("Discarded", "discard"), ui.Counted(job.Discarded, "dead letter"))
	case "dlq.replay":
		fmt.Fprintf(out, "%s %s.\n", verb("Replayed", "replay"), ui.Counted(job.Replayed, "dead letter"))
	case "replay":
		fmt.Fprintf(out, "%s %s.\n", verb("Replayed", "replay"), ui.Counted(job.Replayed, "event"))
	case "erase":
		fmt.Fprintf(out, "%s %s, %s, %s and %s.\n", verb("Erased", "erase"),
			ui.Counted(n.Events, "event"), ui.Counted(n.Letters, "dead letter"), ui.Counted(n.Notes, "note"), ui.Counted(n.Credentials, "credential"))
		if n.Unfinished > 0 {
			fmt.Fprintf(out, "Ended %s.\n", ui.Counted(n.Unfinished, "unfinished run"))
		}
	}
	if job.Superseded > 0 {
		fmt.Fprintf(out, "Superseded: %d. Their objects have had later events, or may have had; they stay unless you add --force.\n", job.Superseded)
	}
	if job.Skipped > 0 && job.Operation == "replay" {
		fmt.Fprintf(out, "Skipped: %d. No route takes them.\n", job.Skipped)
	} else if job.Skipped > 0 {
		fmt.Fprintf(out, "Skipped: %d. Another job has them, or this release of Sluice did not write them.\n", job.Skipped)
	}
}

// Job is `sluice job`.
type Job struct {
	Job    string `arg:"" help:"The job's id, as 'status' lists it."`
	Cancel bool   `help:"Stop it. What it has done stays done."`
	flags.Operator
}

func (*Job) Help() string {
	return `Examples:

  sluice job k3vq7zb2mx
  sluice job k3vq7zb2mx --cancel`
}

func (c *Job) Run(ctx context.Context, term *ui.Terminal) error {
	err := runJob(ctx, term, c.Operator, api.OpJob.Call, api.JobRequest{Job: c.Job, Cancel: c.Cancel})
	if c.Cancel && errors.Is(err, errEndedEarly) {
		return nil
	}
	return err
}

// replayFlags are those of both kinds of replay.
type replayFlags struct {
	Rate   uint32 `placeholder:"N" help:"The most events a second (default: 20000)."`
	DryRun bool   `help:"Count what it would replay, and change nothing."`
}

// Replay is `sluice replay`.
type Replay struct {
	Namespace string `arg:"" help:"The namespace."`
	Unrouted  bool   `group:"Filters" help:"Only the events that ended unrouted and have a route now. It needs no --since."`
	flags.Period
	flags.EventScope
	replayFlags
	flags.Operator
}

func (*Replay) Help() string {
	return `Each event arrives again, behind those that are waiting, and runs through the current pack under the same idempotency keys.

Examples:

  sluice replay crm --since 2h --dry-run
  sluice replay crm --unrouted --event-kind 'deal.*'`
}

func (c *Replay) Run(ctx context.Context, term *ui.Terminal) error {
	return runJob(ctx, term, c.Operator, api.OpReplay.Call, api.ReplayRequest{
		Scope: c.Scope(c.Namespace), Period: api.Period(c.Period), Unrouted: c.Unrouted, DryRun: c.DryRun, Pace: api.Pace{Rate: c.Rate},
	})
}

// Erase is `sluice erase`.
type Erase struct {
	Namespace string `arg:"" help:"The namespace."`
	Kind      string `arg:"" optional:"" help:"The object kind."`
	ID        string `arg:"" optional:"" help:"The object's id at the vendor."`
	Account   string `help:"The object's account. Without a kind and an id, all of this account is erased."`
	flags.Consent
	flags.Operator
}

func (*Erase) Help() string {
	return `It ends unfinished work, and removes events, dead letters and notes; for an account, its credentials too. Backups, logs and events that arrive later are not touched.

Examples:

  sluice erase crm contact 42 --dry-run
  sluice erase crm --account 62515 --yes`
}

func (c *Erase) Run(ctx context.Context, term *ui.Terminal) error {
	object := pipeline.Object{Namespace: c.Namespace, Account: c.Account, Kind: c.Kind, SourceID: c.ID}
	if err := c.Confirm(ctx, term, fmt.Sprintf("Erase all data of %s %s?", c.Namespace, strings.TrimSpace(ui.ObjectName(object)))); err != nil {
		return err
	}
	return runJob(ctx, term, c.Operator, api.OpErase.Call, api.EraseRequest{Object: object, DryRun: c.DryRun})
}
