package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/ops/control"
	"github.com/sluice/sluice/pipeline"
)

type eventsCommand struct {
	Namespace string `arg:"" optional:"" help:"Only this namespace."`
	ID        string `group:"Filters" help:"Only the event with this id: the sender's, or Sluice's."`
	scopeFlags
	periodFlags
	pageFlags
	operatorFlags
}

func (*eventsCommand) Help() string {
	return `Examples:

  sluice events crm --event-kind 'contact.*' --since 1h
  sluice events --id evt_1042`
}

func (c *eventsCommand) Run(ctx context.Context, term *Terminal) error {
	request := control.EventsRequest{Scope: c.scope(c.Namespace), ID: c.ID, Period: control.Period(c.periodFlags), Page: control.Page(c.pageFlags)}
	search := func(client *control.Client, ctx context.Context, request control.EventsRequest) (*control.Events, error) {
		bar := newProgress(term)
		defer bar.close()
		all := &control.Events{Events: []control.Event{}}
		for {
			page, err := client.Events(ctx, request)
			if err != nil {
				return nil, err
			}
			all.Events, all.Next = append(all.Events, page.Events...), page.Next
			if request.Before, request.Limit = page.Next, request.Limit-len(page.Events); page.Next == 0 || request.Limit <= 0 {
				return all, nil
			}
			bar.show("searching", len(all.Events), c.Limit)
		}
	}
	_, err := ask(ctx, term, c.operatorFlags, search, request, func(out io.Writer, list *control.Events) {
		if len(list.Events) == 0 {
			fmt.Fprintln(out, "No retained event matches.")
			return
		}
		showEvents(out, list.Events, true)
		showNext(out, list.Next)
	})
	return err
}

func showNext(out io.Writer, next uint64) {
	if next != 0 {
		fmt.Fprintf(out, "\nFor earlier ones, add --before %d.\n", next)
	}
}

func showEvents(out io.Writer, events []control.Event, withObjects bool) {
	line := func(sequence, received, kind, object any, rest ...any) {
		cells := []any{sequence, received, kind}
		if withObjects {
			cells = append(cells, object)
		}
		row(out, append(cells, rest...)...)
	}
	line("EVENT", "RECEIVED", "KIND", "OBJECT", "FLOW", "OUTCOME", "DETAIL")
	for _, e := range events {
		for _, run := range e.Runs {
			line(e.Sequence, clock(e.ReceivedAt), e.EventKind, e.Namespace+" "+objectName(e.Object), run.Flow, run.Outcome, runDetail(e, run))
		}
	}
}

func runDetail(e control.Event, run control.Run) string {
	var parts []string
	if e.ReplayOf != 0 {
		parts = append(parts, fmt.Sprint("replay of ", e.ReplayOf))
	}
	if run.CoveredBy != 0 {
		parts = append(parts, fmt.Sprint("coalesced into ", run.CoveredBy))
	}
	if run.Attempts > 0 {
		parts = append(parts, counted(run.Attempts, "failed attempt"))
	}
	if wait := time.Until(run.Due).Round(time.Second); wait > 0 {
		parts = append(parts, fmt.Sprint("next in ", wait))
	}
	if run.Detail != "" {
		parts = append(parts, run.Detail)
	}
	return strings.Join(parts, "; ")
}

type eventCommand struct {
	Sequence uint64 `arg:"" help:"The event's number, as 'events' and 'object' list it."`
	operatorFlags
}

func (*eventCommand) Help() string {
	return `Examples:

  sluice event 1042
  sluice event 1042 --json`
}

func (c *eventCommand) Run(ctx context.Context, term *Terminal) error {
	_, err := ask(ctx, term, c.operatorFlags, (*control.Client).Event, control.ShowRequest{Sequence: c.Sequence}, func(out io.Writer, e *control.EventDetail) {
		showEvents(out, []control.Event{e.Event}, true)
		fmt.Fprintln(out)
		row(out, "Id", cmp.Or(e.EventID, e.ID))
		if showPayload(out, e.Payload); e.Clipped {
			fmt.Fprintln(out, "\nThat is the start of a larger payload.")
		}
	})
	return err
}

func showPayload(out io.Writer, payload json.RawMessage) {
	var text bytes.Buffer
	_ = json.Indent(&text, payload, "", "  ") // it was decoded as JSON
	fmt.Fprintln(out)
	for line := range strings.SplitSeq(text.String(), "\n") {
		row(out, line)
	}
}

type objectCommand struct {
	Namespace string `arg:"" help:"The namespace."`
	Kind      string `arg:"" help:"The object kind."`
	ID        string `arg:"" help:"The object's id at the vendor."`
	Account   string `help:"Its account, if the pack's events have one."`
	operatorFlags
}

func (*objectCommand) Help() string {
	return `It exits with 1 if nothing is known of the object.

Examples:

  sluice object crm contact 42
  sluice object crm contact 42 --account 62515`
}

func (c *objectCommand) Run(ctx context.Context, term *Terminal) error {
	request := control.ObjectRequest{Object: pipeline.Object{Namespace: c.Namespace, Account: c.Account, Kind: c.Kind, SourceID: c.ID}}
	history, err := ask(ctx, term, c.operatorFlags, (*control.Client).Object, request, showHistory)
	if err == nil && len(history.Events)+len(history.SyncStates)+len(history.Letters) == 0 {
		return errors.New("nothing is known of this object; if it has an account, give --account, which `sluice events --source-id ID` finds")
	}
	return err
}

func showHistory(out io.Writer, history *control.History) {
	if history.Earlier > 0 {
		fmt.Fprintf(out, "Not shown: %s.\n\n", counted(history.Earlier, "earlier event"))
	}
	if len(history.Events) > 0 {
		showEvents(out, history.Events, false)
	}
	if len(history.SyncStates) > 0 {
		heading(out, "LAST GAVE UP", "FLOW", "STAGE", "ATTEMPTS", "ERROR")
	}
	for _, state := range history.SyncStates {
		row(out, clock(state.At), state.Flow, state.Stage, state.Count, state.LastError)
	}
	showLetters(out, history.Letters)
}
