package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/sluice/sluice/internal/ops/control"
	"github.com/sluice/sluice/pipeline"
)

// pauseFlags name what is paused.
type pauseFlags struct {
	Namespace string `arg:"" help:"The namespace."`
	Flow      string `help:"Only this flow."`
	Account   string `help:"Only this account."`
	operatorFlags
}

func (f pauseFlags) run(ctx context.Context, term *Terminal, call func(*control.Client, context.Context, control.PauseRequest) (*control.Pauses, error), changed, unchanged string) error {
	request := control.PauseRequest{Pause: pipeline.Pause{Namespace: f.Namespace, Flow: f.Flow, Account: f.Account}}
	_, err := ask(ctx, term, f.operatorFlags, call, request, func(out io.Writer, reply *control.Pauses) {
		if reply.Changed {
			fmt.Fprintln(out, changed)
		} else {
			fmt.Fprintln(out, unchanged)
		}
		if len(reply.Pauses) > 0 {
			fmt.Fprintln(out)
			showPauses(out, reply.Pauses)
		}
	})
	return err
}

func showPauses(out io.Writer, pauses []pipeline.Pause) {
	row(out, "PAUSED", "FLOW", "ACCOUNT")
	for _, p := range pauses {
		row(out, p.Namespace, cmp.Or(p.Flow, "(all)"), cmp.Or(p.Account, "(all)"))
	}
}

type pauseCommand struct{ pauseFlags }

func (*pauseCommand) Help() string {
	return `Runs in flight go on to their end. Webhooks are still accepted, and their events wait.

Examples:

  sluice pause crm
  sluice pause crm --flow sync --account 62515`
}

func (c *pauseCommand) Run(ctx context.Context, term *Terminal) error {
	return c.run(ctx, term, (*control.Client).Pause, "Paused.", "That was paused already.")
}

type resumeCommand struct{ pauseFlags }

func (*resumeCommand) Help() string {
	return `It lifts the pause that has exactly these flags.

Examples:

  sluice resume crm
  sluice resume crm --flow sync --account 62515`
}

func (c *resumeCommand) Run(ctx context.Context, term *Terminal) error {
	return c.run(ctx, term, (*control.Client).Resume, "Resumed.", "That was not paused.")
}
