package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/ops/control"
	"github.com/sluice/sluice/pipeline"
)

var errEndedEarly = errors.New("the job ended early")

// runJob starts or finds a job, follows it to its end and prints its counts.
func runJob[Request any](
	ctx context.Context, term *Terminal, f operatorFlags,
	start func(*control.Client, context.Context, Request) (*control.Job, error), request Request,
) error {
	follow := func(client *control.Client, ctx context.Context, request Request) (*control.Job, error) {
		bar := newProgress(term)
		defer bar.close()
		job, err := start(client, ctx, request)
		for err == nil && !job.Done {
			id := job.ID
			bar.show(job.Step, job.Progress, job.Total)
			concur.Sleep(ctx, followEvery)
			if job, err = client.Job(ctx, control.JobRequest{Job: id}); ctx.Err() != nil {
				return nil, fmt.Errorf("the job goes on: follow it with `sluice job %s`, or stop it by adding --cancel", id)
			}
		}
		return job, err
	}
	job, err := ask(ctx, term, f, follow, request, showJob)
	if err == nil && job.Error != "" {
		return fmt.Errorf("%w: %s", errEndedEarly, job.Error)
	}
	return err
}

func showJob(out io.Writer, job *control.Job) {
	verb := func(done, would string) string {
		if job.DryRun {
			return "Would " + would
		}
		return done
	}
	switch n := job.Erased; job.Operation {
	case "dlq.discard":
		fmt.Fprintf(out, "%s %s.\n", verb("Discarded", "discard"), counted(job.Discarded, "dead letter"))
	case "dlq.replay":
		fmt.Fprintf(out, "%s %s.\n", verb("Replayed", "replay"), counted(job.Replayed, "dead letter"))
	case "replay":
		fmt.Fprintf(out, "%s %s.\n", verb("Replayed", "replay"), counted(job.Replayed, "event"))
	case "erase":
		fmt.Fprintf(out, "%s %s, %s, %s and %s.\n", verb("Erased", "erase"),
			counted(n.Events, "event"), counted(n.Letters, "dead letter"), counted(n.Notes, "note"), counted(n.Credentials, "credential"))
		if n.Unfinished > 0 {
			fmt.Fprintf(out, "Ended %s.\n", counted(n.Unfinished, "unfinished run"))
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

type jobCommand struct {
	Job    string `arg:"" help:"The job's id, as 'status' lists it."`
	Cancel bool   `help:"Stop it. What it has done stays done."`
	operatorFlags
}

func (*jobCommand) Help() string {
	return `Examples:

  sluice job k3vq7zb2mx
  sluice job k3vq7zb2mx --cancel`
}

func (c *jobCommand) Run(ctx context.Context, term *Terminal) error {
	err := runJob(ctx, term, c.operatorFlags, (*control.Client).Job, control.JobRequest{Job: c.Job, Cancel: c.Cancel})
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

type replayCommand struct {
	Namespace string `arg:"" help:"The namespace."`
	Unrouted  bool   `group:"Filters" help:"Only the events that ended unrouted and have a route now. It needs no --since."`
	periodFlags
	scopeFlags
	replayFlags
	operatorFlags
}

func (*replayCommand) Help() string {
	return `Each event arrives again, behind those that are waiting, and runs through the current pack under the same idempotency keys.

Examples:

  sluice replay crm --since 2h --dry-run
  sluice replay crm --unrouted --event-kind 'deal.*'`
}

func (c *replayCommand) Run(ctx context.Context, term *Terminal) error {
	return runJob(ctx, term, c.operatorFlags, (*control.Client).Replay, control.ReplayRequest{
		Scope: c.scope(c.Namespace), Period: control.Period(c.periodFlags), Unrouted: c.Unrouted, DryRun: c.DryRun, Pace: control.Pace{Rate: c.Rate},
	})
}

type eraseCommand struct {
	Namespace string `arg:"" help:"The namespace."`
	Kind      string `arg:"" optional:"" help:"The object kind."`
	ID        string `arg:"" optional:"" help:"The object's id at the vendor."`
	Account   string `help:"The object's account. Without a kind and an id, all of this account is erased."`
	consentFlags
	operatorFlags
}

func (*eraseCommand) Help() string {
	return `It ends unfinished work, and removes events, dead letters and notes; for an account, its credentials too. Backups, logs and events that arrive later are not touched.

Examples:

  sluice erase crm contact 42 --dry-run
  sluice erase crm --account 62515 --yes`
}

func (c *eraseCommand) Run(ctx context.Context, term *Terminal) error {
	object := pipeline.Object{Namespace: c.Namespace, Account: c.Account, Kind: c.Kind, SourceID: c.ID}
	if err := c.confirm(ctx, term, fmt.Sprintf("Erase all data of %s %s?", c.Namespace, strings.TrimSpace(objectName(object)))); err != nil {
		return err
	}
	return runJob(ctx, term, c.operatorFlags, (*control.Client).Erase, control.EraseRequest{Object: object, DryRun: c.DryRun})
}
