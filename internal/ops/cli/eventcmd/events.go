// Package eventcmd has the commands that find, replay, discard and erase events.
package eventcmd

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

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/cli/flags"
	"github.com/sluice/sluice/internal/ops/cli/ui"
	"github.com/sluice/sluice/pipeline"
)

// Events is `sluice events`.
type Events struct {
	Namespace string `arg:"" optional:"" help:"Only this namespace."`
	ID        string `group:"Filters" help:"Only the event with this id: the sender's, or Sluice's."`
	flags.EventScope
	flags.Period
	flags.Page
	flags.Operator
}

func (*Events) Help() string {
	return `Examples:

  sluice events crm --event-kind 'contact.*' --since 1h
  sluice events --id evt_1042`
}

func (c *Events) Run(ctx context.Context, term *ui.Terminal) error {
	request := api.EventsRequest{
		Scope: c.Scope(c.Namespace), ID: c.ID, Period: api.Period(c.Period), Page: api.Page(c.Page),
	}
	search := func(ctx context.Context, client api.Asker, request api.EventsRequest) (*api.Events, error) {
		bar := ui.NewProgress(term)
		defer bar.Close()
		all := &api.Events{Events: []api.Event{}}
		for {
			page, err := api.OpEvents.Call(ctx, client, request)
			if err != nil {
				return nil, err
			}
			all.Events, all.Next = append(all.Events, page.Events...), page.Next
			request.Before, request.Limit = page.Next, request.Limit-len(page.Events)
			if page.Next == 0 || request.Limit <= 0 {
				return all, nil
			}
			bar.Show("searching", len(all.Events), c.Limit)
		}
	}
	_, err := flags.Ask(ctx, term, c.Operator, search, request, func(out io.Writer, list *api.Events) {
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

func showEvents(out io.Writer, events []api.Event, withObjects bool) {
	line := func(sequence, received, kind, object any, rest ...any) {
		cells := []any{sequence, received, kind}
		if withObjects {
			cells = append(cells, object)
		}
		ui.Row(out, append(cells, rest...)...)
	}
	line("EVENT", "RECEIVED", "KIND", "OBJECT", "FLOW", "OUTCOME", "DETAIL")
	for _, e := range events {
		for _, run := range e.Runs {
			line(e.Sequence, ui.Clock(e.ReceivedAt), e.EventKind, e.Namespace+" "+ui.ObjectName(e.Object),
				run.Flow, run.Outcome, runDetail(e, run))
		}
	}
}

func runDetail(e api.Event, run api.Run) string {
	var parts []string
	if e.ReplayOf != 0 {
		parts = append(parts, fmt.Sprint("replay of ", e.ReplayOf))
	}
	if run.CoveredBy != 0 {
		parts = append(parts, fmt.Sprint("coalesced into ", run.CoveredBy))
	}
	if run.Attempts > 0 {
		parts = append(parts, ui.Counted(run.Attempts, "failed attempt"))
	}
	if wait := time.Until(run.Due).Round(time.Second); wait > 0 {
		parts = append(parts, fmt.Sprint("next in ", wait))
	}
	if run.Detail != "" {
		parts = append(parts, run.Detail)
	}
	return strings.Join(parts, "; ")
}

// Event is `sluice event`.
type Event struct {
	Sequence uint64 `arg:"" help:"The event's number, as 'events' and 'object' list it."`
	flags.Operator
}

func (*Event) Help() string {
	return `Examples:

  sluice event 1042
  sluice event 1042 --json`
}

func (c *Event) Run(ctx context.Context, term *ui.Terminal) error {
	request := api.ShowRequest{Sequence: c.Sequence}
	_, err := flags.Ask(ctx, term, c.Operator, api.OpEvent.Call, request, func(out io.Writer, e *api.EventDetail) {
		showEvents(out, []api.Event{e.Event}, true)
		fmt.Fprintln(out)
		ui.Row(out, "Id", cmp.Or(e.EventID, e.ID))
		showPayload(out, e.Payload)
		if e.Clipped {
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
		ui.Row(out, line)
	}
}

// Object is `sluice object`.
type Object struct {
	Namespace string `arg:"" help:"The namespace."`
	Kind      string `arg:"" help:"The object kind."`
	ID        string `arg:"" help:"The object's id at the vendor."`
	Account   string `help:"Its account, if several have such an object."`
	flags.Operator
}

func (*Object) Help() string {
	return `It exits with 1 if nothing is known of the object, or if it lists several accounts that have one.

Examples:

  sluice object crm contact 42
  sluice object crm contact 42 --account 62515`
}

func (c *Object) Run(ctx context.Context, term *ui.Terminal) error {
	object := pipeline.Object{Namespace: c.Namespace, Account: c.Account, Kind: c.Kind, SourceID: c.ID}
	show := func(out io.Writer, history *api.History) {
		if history.Account != c.Account {
			ui.Row(out, "Account "+history.Account)
			fmt.Fprintln(out)
		}
		showHistory(out, history)
	}
	history, err := flags.Ask(ctx, term, c.Operator, api.OpObject.Call, api.ObjectRequest{Object: object}, show)
	switch {
	case err != nil:
		return err
	case len(history.Accounts) > 0:
		return errors.New("several accounts have this object: choose with --account")
	case len(history.Events)+len(history.SyncStates)+len(history.Letters) > 0:
		return nil
	case history.Unsearched:
		return errors.New("the history is too long to search in all accounts: give --account")
	}
	return errors.New("nothing is known of this object")
}

func showHistory(out io.Writer, history *api.History) {
	if len(history.Accounts) > 0 {
		ui.Row(out, "ACCOUNT")
	}
	for _, account := range history.Accounts {
		ui.Row(out, account)
	}
	if history.Earlier > 0 {
		fmt.Fprintf(out, "Not shown: %s.\n\n", ui.Counted(history.Earlier, "earlier event"))
	}
	if len(history.Events) > 0 {
		showEvents(out, history.Events, false)
	}
	if len(history.SyncStates) > 0 {
		ui.Heading(out, "LAST GAVE UP", "FLOW", "STAGE", "ATTEMPTS", "ERROR")
	}
	for _, state := range history.SyncStates {
		ui.Row(out, ui.Clock(state.At), state.Flow, state.Stage, state.Count, state.LastError)
	}
	showLetters(out, history.Letters)
}
