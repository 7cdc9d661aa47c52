package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sluice/sluice/internal/ops/control"
)

// operatorFlags are those of every command that asks the control service.
type operatorFlags struct {
	JSON bool `help:"Print JSON."`
	connection
}

func (f operatorFlags) withClient(use func(*control.Client) error) error {
	nc, err := f.connect()
	if err != nil {
		return err
	}
	defer nc.Close()
	return use(control.NewClient(nc))
}

// ask makes one request, and prints its reply as JSON or by show.
func ask[Request, Reply any](
	ctx context.Context, term *Terminal, f operatorFlags,
	call func(*control.Client, context.Context, Request) (*Reply, error), request Request, show func(io.Writer, *Reply),
) (reply *Reply, err error) {
	if err := f.withClient(func(client *control.Client) error {
		reply, err = call(client, ctx, request)
		return err
	}); err != nil {
		return nil, err
	}
	return reply, f.print(term, reply, func(out io.Writer) { show(out, reply) })
}

// print prints value as JSON, or else what show writes, with tabs made columns.
func (f operatorFlags) print(term *Terminal, value any, show func(io.Writer)) error {
	if f.JSON {
		return printJSON(term, value)
	}
	table := newTable(term.Out)
	show(table)
	return table.Flush()
}

// scopeFlags select events.
type scopeFlags struct {
	Account    string `group:"Filters" help:"Only this account's."`
	EventKind  string `group:"Filters" placeholder:"PATTERN" help:"Only this event kind; * stands for any text."`
	ObjectKind string `group:"Filters" placeholder:"KIND" help:"Only this object kind."`
	SourceID   string `group:"Filters" placeholder:"ID" help:"Only the object with this id."`
}

func (f scopeFlags) scope(namespace string) control.Scope {
	return control.Scope{Namespace: namespace, Account: f.Account, EventKind: f.EventKind, ObjectKind: f.ObjectKind, SourceID: f.SourceID}
}

// periodFlags select by time.
type periodFlags struct {
	Since control.Moment `group:"Filters" placeholder:"TIME" help:"From this time: RFC 3339, or an age such as 90m or 2d."`
	Until control.Moment `group:"Filters" placeholder:"TIME" help:"Up to this time."`
}

// pageFlags ask for a part of a list.
type pageFlags struct {
	Before uint64 `placeholder:"SEQUENCE" help:"Go on from an earlier page."`
	Limit  int    `default:"20" placeholder:"N" help:"The most rows, up to 500 (default: ${default})."`
}

// Validate is called by kong. To the service, a limit of 0 means its default.
func (f pageFlags) Validate() error {
	if f.Limit < 1 {
		return errors.New("--limit must be 1 or more")
	}
	return nil
}

// consentFlags are those of a command that destroys data.
type consentFlags struct {
	DryRun bool `help:"Count what it would remove, and change nothing."`
	Yes    bool `short:"y" help:"Do not ask. Required when there is no terminal."`
}

func (f consentFlags) confirm(ctx context.Context, term *Terminal, question string) error {
	if f.DryRun || f.Yes {
		return nil
	} else if !isTerminal(term.In) {
		return errors.New("this cannot be undone: see what it would remove with --dry-run, and then add --yes")
	}
	fmt.Fprintf(term.Err, "%s This cannot be undone. [y/N] ", inCell(question))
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
	return errors.New("nothing was removed")
}
