package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sluice/sluice/internal/ops/control"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

type dlqCommands struct {
	List    dlqList    `cmd:"" help:"List dead letters, grouped by cause."`
	Show    dlqShow    `cmd:"" help:"Show one dead letter with its payload."`
	Replay  dlqReplay  `cmd:"" help:"Run dead letters again."`
	Discard dlqDiscard `cmd:"" help:"Remove dead letters without running them."`
}

// letterFlags select dead letters.
type letterFlags struct {
	Namespace string   `arg:"" optional:"" help:"Only this namespace's."`
	Cause     string   `group:"Filters" placeholder:"ID" help:"Only this cause, as 'dlq list' names it."`
	Letter    []uint64 `group:"Filters" placeholder:"N" help:"Only the letters with these numbers."`
	Flow      string   `group:"Filters" help:"Only this flow's."`
	Reason    string   `group:"Filters" help:"Only unreadable, refused, out-of-tries, waited-too-long, record-absent or killed-its-worker."`
	scopeFlags
	periodFlags
}

func (f letterFlags) filter() control.LetterFilter {
	return control.LetterFilter{
		Scope: f.scope(f.Namespace), Flow: f.Flow, Reason: pipeline.Reason(f.Reason), Cause: f.Cause, Sequences: f.Letter,
		Period: control.Period(f.periodFlags),
	}
}

type dlqList struct {
	letterFlags
	pageFlags
	operatorFlags
}

func (*dlqList) Help() string {
	return `Examples:

  sluice dlq list
  sluice dlq list crm --reason refused --since 2h`
}

func (c *dlqList) Run(ctx context.Context, term *Terminal) error {
	request := control.LettersRequest{LetterFilter: c.filter(), Page: control.Page(c.pageFlags)}
	_, err := ask(ctx, term, c.operatorFlags, (*control.Client).Letters, request, func(out io.Writer, list *control.Letters) {
		if fmt.Fprintf(out, "%s.\n", counted(list.Total, "dead letter")); list.Total == 0 {
			return
		}
		heading(out, "CAUSE", "LETTERS", "FLOW", "REASON", "FIRST", "LAST", "LATEST ERROR")
		for _, cause := range list.Causes {
			row(out, cause.ID, cause.Count, flowName(cause.Namespace, cause.Flow), cause.Reason, age(cause.First)+" ago", age(cause.Last)+" ago", cause.Error)
		}
		if list.MoreCauses > 0 {
			fmt.Fprintf(out, "and %s\n", counted(list.MoreCauses, "smaller cause"))
		}
		showLetters(out, list.Letters)
		showNext(out, list.Next)
	})
	return err
}

func showLetters(out io.Writer, letters []control.Letter) {
	if len(letters) > 0 {
		heading(out, "LETTER", "FAILED", "CAUSE", "FLOW", "KIND", "OBJECT")
	}
	for _, l := range letters {
		row(out, l.Sequence, clock(l.FailedAt), l.Cause, flowName(l.Namespace, l.Flow), l.EventKind, objectName(l.Object))
	}
}

type dlqShow struct {
	Letter uint64 `arg:"" help:"The letter's number, as 'dlq list' gives it."`
	operatorFlags
}

func (*dlqShow) Help() string {
	return `Examples:

  sluice dlq show 17
  sluice dlq show 17 --json`
}

// Run reads the stream itself, so that a letter may be larger than a reply and
// no dispatcher need be running.
func (c *dlqShow) Run(ctx context.Context, term *Terminal) error {
	store, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer store.Conn().Close()
	letter, err := store.Letter(ctx, c.Letter)
	if errors.Is(err, streams.ErrGone) {
		return fmt.Errorf("there is no dead letter %d", c.Letter)
	} else if err != nil {
		return err
	}
	return c.print(term, control.LetterDetail{Sequence: c.Letter, Letter: letter}, func(out io.Writer) {
		e := &letter.Envelope
		row(out, "Flow", flowName(letter.Namespace, letter.Flow))
		row(out, "Object", objectName(e.Object()))
		row(out, "Event", fmt.Sprintf("%d, %s, received %s", letter.Sequence, cmp.Or(e.EventKind, "of no kind"), clock(e.ReceivedAt)))
		if n := len(letter.Coalesced); n > 0 {
			row(out, "Coalesced", counted(n, "earlier event")+", which --json shows")
		}
		row(out, "Failed", fmt.Sprintf("%s in stage %s, after %s", clock(letter.FailedAt), letter.Stage, counted(letter.Attempts, "attempt")))
		row(out, "Reason", letter.Reason)
		row(out, "Error", letter.LastError)
		showPayload(out, e.Payload)
	})
}

type dlqReplay struct {
	letterFlags
	All   bool `help:"Take every namespace's letters."`
	Force bool `help:"Also replay the letters whose object has had a later event."`
	replayFlags
	operatorFlags
}

func (*dlqReplay) Help() string {
	return `Each letter resumes at the step that failed, under the same idempotency keys, and leaves the stream. One that would run on its payload alone stays if its object has had a later event.

Examples:

  sluice dlq replay crm --dry-run
  sluice dlq replay --cause 3fa9c1d2 --rate 100
  sluice dlq replay --letter 17 --force`
}

func (c *dlqReplay) Run(ctx context.Context, term *Terminal) error {
	return runJob(ctx, term, c.operatorFlags, (*control.Client).ReplayLetters, control.ReplayLettersRequest{
		DiscardRequest: control.DiscardRequest{LetterFilter: c.filter(), All: c.All, DryRun: c.DryRun},
		Force:          c.Force, Pace: control.Pace{Rate: c.Rate},
	})
}

type dlqDiscard struct {
	letterFlags
	All bool `help:"Take every namespace's letters."`
	consentFlags
	operatorFlags
}

func (*dlqDiscard) Help() string {
	return `Examples:

  sluice dlq discard crm --until 30d --dry-run
  sluice dlq discard --cause 3fa9c1d2 --yes`
}

func (c *dlqDiscard) Run(ctx context.Context, term *Terminal) error {
	if err := c.confirm(ctx, term, "Discard these dead letters?"); err != nil {
		return err
	}
	return runJob(ctx, term, c.operatorFlags, (*control.Client).Discard, control.DiscardRequest{LetterFilter: c.filter(), All: c.All, DryRun: c.DryRun})
}
