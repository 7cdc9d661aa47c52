package flags

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/cli/ui"
	"github.com/sluice/sluice/internal/ops/control"
)

// Operator are those of every command that asks the control service.
type Operator struct {
	JSON bool `help:"Print JSON."`
	Connection
}

// WithClient connects for as long as use runs.
func (f Operator) WithClient(use func(api.Asker) error) error {
	nc, err := f.Connect()
	if err != nil {
		return err
	}
	defer nc.Close()
	return use(control.NewClient(nc))
}

// Ask makes one request, and prints its reply as JSON or by show.
func Ask[Request, Reply any](
	ctx context.Context, term *ui.Terminal, f Operator,
	call func(context.Context, api.Asker, Request) (*Reply, error), request Request, show func(io.Writer, *Reply),
) (reply *Reply, err error) {
	if err := f.WithClient(func(client api.Asker) error {
		reply, err = call(ctx, client, request)
		return err
	}); err != nil {
		return nil, err
	}
	return reply, f.Print(term, reply, func(out io.Writer) { show(out, reply) })
}

// Print prints value as JSON, or else what show writes, with tabs made columns.
func (f Operator) Print(term *ui.Terminal, value any, show func(io.Writer)) error {
	if f.JSON {
		return ui.PrintJSON(term, value)
	}
	table := ui.NewTable(term.Out)
	show(table)
	return table.Flush()
}

// EventScope select events.
type EventScope struct {
	Account    string `group:"Filters" help:"Only this account's."`
	EventKind  string `group:"Filters" placeholder:"PATTERN" help:"Only this event kind; * stands for any text."`
	ObjectKind string `group:"Filters" placeholder:"KIND" help:"Only this object kind."`
	SourceID   string `group:"Filters" placeholder:"ID" help:"Only the object with this id."`
}

// Scope returns what f selects within a namespace.
func (f EventScope) Scope(namespace string) api.Scope {
	return api.Scope{
		Namespace: namespace, Account: f.Account,
		EventKind: f.EventKind, ObjectKind: f.ObjectKind, SourceID: f.SourceID,
	}
}

// Period select by time.
type Period struct {
	Since api.Moment `group:"Filters" placeholder:"TIME" help:"From this time: RFC 3339, or an age such as 90m or 2d."`
	Until api.Moment `group:"Filters" placeholder:"TIME" help:"Up to this time."`
}

// Page ask for a part of a list.
type Page struct {
	Before uint64 `placeholder:"SEQUENCE" help:"Go on from an earlier page."`
	Limit  int    `default:"20" placeholder:"N" help:"The most rows, up to 500 (default: ${default})."`
}

// Validate is called by kong. To the service, a limit of 0 means its default.
func (f Page) Validate() error {
	if f.Limit < 1 {
		return errors.New("--limit must be 1 or more")
	}
	return nil
}

// Consent are those of a command that asks before it acts.
type Consent struct {
	DryRun bool `help:"Count what it would do, and change nothing."`
	Yes    bool `short:"y" help:"Do not ask. To remove data without a terminal, it is required."`
}

// Asks reports whether there is a question to ask, and a person to answer it.
func (f Consent) Asks(term *ui.Terminal) bool { return !f.DryRun && !f.Yes && ui.IsTerminal(term.In) }

// Require fails if what cannot be undone would go ahead unasked.
func (f Consent) Require(term *ui.Terminal) error {
	if f.DryRun || f.Yes || f.Asks(term) {
		return nil
	}
	return errors.New("this cannot be undone: see what it would remove with --dry-run, and then add --yes")
}

// Confirm asks a question at the terminal, and fails unless the answer is yes.
func Confirm(ctx context.Context, term *ui.Terminal, question string) error {
	fmt.Fprintf(term.Err, "%s [y/N] ", ui.InCell(question))
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(term.In).ReadString('\n') // no answer is no
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing was changed")
}
