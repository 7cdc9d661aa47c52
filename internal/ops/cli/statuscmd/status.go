// Package statuscmd has the commands that watch, pause and resume a running Sluice.
package statuscmd

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/cli/flags"
	"github.com/sluice/sluice/internal/ops/cli/ui"
)

// Status is `sluice status`.
type Status struct {
	Namespace string `arg:"" optional:"" help:"Only this namespace."`
	Account   string `help:"List only this account."`
	flags.Operator
}

func (*Status) Help() string {
	return `Rates cover the last five seconds. Totals count from each process's start.

Examples:

  sluice status
  sluice status crm --json`
}

func (c *Status) Run(ctx context.Context, term *ui.Terminal) error {
	status, err := flags.Ask(ctx, term, c.Operator, api.OpStatus.Call, api.StatusRequest{Namespace: c.Namespace, Account: c.Account}, showStatus)
	if err == nil && c.Namespace != "" && len(status.Namespaces) == 0 {
		return fmt.Errorf("nothing is known of namespace %s", c.Namespace)
	}
	return err
}

func showStatus(out io.Writer, status *api.Status) {
	store := status.Store
	fmt.Fprintf(out, "Store: %s of %s. History: %s", humanize.IBytes(store.Bytes), humanize.IBytes(uint64(store.MaxBytes)), ui.Counted(int(store.Events), "event"))
	if store.Events > 0 {
		fmt.Fprintf(out, " over %s", ui.Age(store.Oldest))
	}
	fmt.Fprintf(out, ". Inbox: %d.\n", store.Inbox)
	for _, fault := range store.Faults {
		ui.Row(out, "Warning: "+fault+".")
	}
	showWork(out, status)
	showTrouble(out, status)
	if len(status.Quotas) > 0 {
		ui.Heading(out, "CREDENTIAL", "CLASS", "LIMITS", "CALLS/S", "USE")
	}
	for _, q := range status.Quotas {
		use := fmt.Sprintf("%.0f%%", 100*q.Use)
		if q.PerAccount {
			use = "per account"
		}
		ui.Row(out, q.Namespace+"/"+q.Credential, q.EndpointClass, strings.Join(q.Limits, " "), ui.PerSecond(q.Calls.Rate), use)
	}
	if len(status.Jobs) > 0 {
		ui.Heading(out, "JOB", "OPERATION", "PROGRESS", "STEP")
	}
	for _, job := range status.Jobs {
		ui.Row(out, job.ID, job.Operation, fmt.Sprint(job.Progress, "/", job.Total), job.Step)
	}
	ui.Heading(out, "REPLICA", "ROLES", "PARTITIONS", "UP", "VERSION")
	for _, r := range status.Replicas {
		ui.Row(out, r.Name, strings.Join(r.Roles, ","), len(r.Partitions), cmp.Or(ui.Age(r.Started), "SILENT"), r.Version)
	}
}

func showWork(out io.Writer, status *api.Status) {
	const mostAccounts = 10
	work := func(name, in string, w api.Work, why string) {
		ui.Row(out, name, in, ui.PerSecond(w.Done.Rate), ui.PerSecond(w.Failed.Rate), w.Done.Total, w.Backlog, ui.Age(w.Oldest), w.Dead, why)
	}
	why := func(w api.Work) string {
		if w.Paused {
			return "paused"
		}
		return w.Why
	}
	ui.Heading(out, "NAMESPACE/FLOW", "IN/S", "DONE/S", "FAILED/S", "DONE", "BACKLOG", "OLDEST", "DEAD", "WHY")
	for _, namespace := range status.Namespaces {
		note := ""
		if namespace.Full {
			note = "FULL: its input is refused"
		}
		work(namespace.Namespace, ui.PerSecond(namespace.Accepted.Rate), namespace.Work, note)
		for _, flow := range namespace.Flows {
			work("  "+flow.Flow, "", flow, why(flow))
		}
	}
	if len(status.Accounts) > 0 {
		ui.Heading(out, "FLOW", "ACCOUNT", "DONE/S", "FAILED/S", "DONE", "BACKLOG", "OLDEST", "DEAD", "WHY")
	}
	shown := min(len(status.Accounts), mostAccounts)
	for _, account := range status.Accounts[:shown] {
		work(account.Namespace+"/"+account.Flow, account.Account, account, why(account))
	}
	if more := len(status.Accounts) - shown + status.MoreAccounts; more > 0 {
		fmt.Fprintf(out, "and %d more; see one with --account\n", more)
	}
}

func showTrouble(out io.Writer, status *api.Status) {
	if len(status.Pauses) > 0 {
		fmt.Fprintln(out)
		showPauses(out, status.Pauses)
	}
	if len(status.Refused) > 0 {
		ui.Heading(out, "REFUSED", "STATUS", "REASON", "WEBHOOKS", "LAST")
	}
	for _, r := range status.Refused {
		ui.Row(out, r.Key.Namespace, r.Key.Status, r.Key.Reason, r.Total, ui.Age(r.Last)+" ago")
	}
	if len(status.Unrouted) > 0 {
		ui.Heading(out, "UNROUTED", "KIND", "EVENTS", "LAST")
	}
	for _, r := range status.Unrouted {
		ui.Row(out, r.Key.Namespace, r.Key.EventKind, r.Total, ui.Age(r.Last)+" ago")
	}
}

// Doctor is `sluice doctor`.
type Doctor struct{ flags.Operator }

func (*Doctor) Help() string {
	return `It exits with 1 if a check fails, and with 0 if there are only warnings.

Examples:

  sluice doctor
  sluice doctor --nats nats://nats.internal:4222 --json`
}

func (c *Doctor) Run(ctx context.Context, term *ui.Terminal) error {
	var diagnosis *api.Diagnosis
	if err := c.WithClient(func(client api.Asker) (err error) {
		diagnosis, err = api.OpDoctor.Call(ctx, client, api.DoctorRequest{})
		return err
	}); err != nil {
		diagnosis = &api.Diagnosis{Checks: []api.Check{{Name: "service", Level: api.Fail, Detail: err.Error()}}}
	}
	err := c.Print(term, diagnosis, func(out io.Writer) {
		for _, check := range diagnosis.Checks {
			ui.Row(out, check.Level, check.Name, check.Detail)
		}
	})
	if err == nil && !diagnosis.Healthy {
		return ui.ErrReported
	}
	return err
}
