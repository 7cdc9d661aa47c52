package statuscmd

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/cli/flags"
	"github.com/sluice/sluice/internal/ops/cli/ui"
	"github.com/sluice/sluice/internal/ops/stats"
	"github.com/sluice/sluice/pipeline"
)

// Tail is `sluice tail`.
type Tail struct {
	Namespace string `arg:"" optional:"" help:"Only this namespace."`
	flags.EventScope
	Flow    string `group:"Filters" help:"Only this flow."`
	Outcome string `group:"Filters" help:"Only done, retrying, waiting, dead, unrouted, discarded, refused or repeat."`
	flags.Operator
}

func (*Tail) Help() string {
	return `It prints a line for each try, refused webhook and dropped repeat until it is interrupted;
with --json, one JSON object a line.

Examples:

  sluice tail
  sluice tail crm --event-kind 'contact.*' --outcome dead`
}

func (c *Tail) Run(ctx context.Context, term *ui.Terminal) error {
	request := api.TailRequest{Scope: c.Scope(c.Namespace), Flow: c.Flow, Outcome: pipeline.Outcome(c.Outcome)}
	return c.WithClient(func(client api.Asker) error {
		for failing := false; ; {
			tail, err := api.OpTail.Call(ctx, client, request)
			switch {
			case ctx.Err() != nil:
			case err != nil && request.Watch == "":
				return err
			case err != nil && !failing: // a restart is when one most wants to keep watching
				fmt.Fprintf(term.Err, "%v; still trying\n", err)
			case err == nil:
				if request.Watch == "" {
					fmt.Fprintln(term.Err, "Watching. Press Ctrl-C to stop.")
				}
				request.Watch = tail.Watch
				if err := c.show(term, tail); err != nil {
					return err
				}
			}
			failing = err != nil
			if !concur.Sleep(ctx, ui.FollowEvery) {
				return nil
			}
		}
	})
}

func (c *Tail) show(term *ui.Terminal, tail *api.Tail) (err error) {
	for _, e := range tail.Entries {
		if c.JSON {
			err = json.NewEncoder(term.Out).Encode(e)
		} else {
			_, err = fmt.Fprintln(term.Out, tailLine(e))
		}
		if err != nil {
			return err
		}
	}
	if tail.Dropped > 0 {
		fmt.Fprintf(term.Err, "(%d more came too fast to show; add a filter)\n", tail.Dropped)
	}
	return nil
}

func tailLine(e stats.Entry) string {
	at := e.At.UTC().Format("15:04:05.000")
	parts := []string{at, fmt.Sprintf("%-9s", e.Outcome), ui.FlowName(e.Namespace, e.Flow)}
	if e.Outcome != api.Refused {
		object := ui.ObjectName(pipeline.Object{Account: e.Account, Kind: e.ObjectKind, SourceID: e.SourceID})
		parts = append(parts, e.EventKind, object)
	}
	if e.Outcome != api.Refused && e.Outcome != stats.Repeat {
		parts = append(parts, fmt.Sprintf("try %d, %d ms", e.Attempt, e.Millis))
	}
	if e.Error != "" {
		parts = append(parts, e.Error)
	}
	for i, part := range parts {
		parts[i] = ui.InCell(part)
	}
	return strings.Join(parts, "  ")
}
