package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/internal/ops/control"
)

type statusCommand struct {
	Namespace string `arg:"" optional:"" help:"Only this namespace."`
	Account   string `help:"List only this account."`
	operatorFlags
}

func (*statusCommand) Help() string {
	return `Rates cover the last five seconds. Totals count from each process's start.

Examples:

  sluice status
  sluice status crm --json`
}

func (c *statusCommand) Run(ctx context.Context, term *Terminal) error {
	status, err := ask(ctx, term, c.operatorFlags, (*control.Client).Status, control.StatusRequest{Namespace: c.Namespace, Account: c.Account}, showStatus)
	if err == nil && c.Namespace != "" && len(status.Namespaces) == 0 {
		return fmt.Errorf("nothing is known of namespace %s", c.Namespace)
	}
	return err
}

func showStatus(out io.Writer, status *control.Status) {
	store := status.Store
	fmt.Fprintf(out, "Store: %s of %s. History: %s", humanize.IBytes(store.Bytes), humanize.IBytes(uint64(store.MaxBytes)), counted(int(store.Events), "event"))
	if store.Events > 0 {
		fmt.Fprintf(out, " over %s", age(store.Oldest))
	}
	fmt.Fprintf(out, ". Inbox: %d.\n", store.Inbox)
	for _, fault := range store.Faults {
		row(out, "Warning: "+fault+".")
	}
	showWork(out, status)
	showTrouble(out, status)
	if len(status.Quotas) > 0 {
		heading(out, "CREDENTIAL", "CLASS", "LIMITS", "CALLS/S", "USE")
	}
	for _, q := range status.Quotas {
		use := fmt.Sprintf("%.0f%%", 100*q.Use)
		if q.PerAccount {
			use = "per account"
		}
		row(out, q.Namespace+"/"+q.Credential, q.EndpointClass, strings.Join(q.Limits, " "), perSecond(q.Calls.Rate), use)
	}
	if len(status.Jobs) > 0 {
		heading(out, "JOB", "OPERATION", "PROGRESS", "STEP")
	}
	for _, job := range status.Jobs {
		row(out, job.ID, job.Operation, fmt.Sprint(job.Progress, "/", job.Total), job.Step)
	}
	heading(out, "REPLICA", "ROLES", "PARTITIONS", "UP", "VERSION")
	for _, r := range status.Replicas {
		row(out, r.Name, strings.Join(r.Roles, ","), len(r.Partitions), cmp.Or(age(r.Started), "SILENT"), r.Version)
	}
}

func showWork(out io.Writer, status *control.Status) {
	const mostAccounts = 10
	work := func(name, in string, w control.Work, why string) {
		row(out, name, in, perSecond(w.Done.Rate), perSecond(w.Failed.Rate), w.Done.Total, w.Backlog, age(w.Oldest), w.Dead, why)
	}
	why := func(w control.Work) string {
		if w.Paused {
			return "paused"
		}
		return w.Why
	}
	heading(out, "NAMESPACE/FLOW", "IN/S", "DONE/S", "FAILED/S", "DONE", "BACKLOG", "OLDEST", "DEAD", "WHY")
	for _, namespace := range status.Namespaces {
		note := ""
		if namespace.Full {
			note = "FULL: its input is refused"
		}
		work(namespace.Namespace, perSecond(namespace.Accepted.Rate), namespace.Work, note)
		for _, flow := range namespace.Flows {
			work("  "+flow.Flow, "", flow, why(flow))
		}
	}
	if len(status.Accounts) > 0 {
		heading(out, "FLOW", "ACCOUNT", "DONE/S", "FAILED/S", "DONE", "BACKLOG", "OLDEST", "DEAD", "WHY")
	}
	shown := min(len(status.Accounts), mostAccounts)
	for _, account := range status.Accounts[:shown] {
		work(account.Namespace+"/"+account.Flow, account.Account, account, why(account))
	}
	if more := len(status.Accounts) - shown + status.MoreAccounts; more > 0 {
		fmt.Fprintf(out, "and %d more; see one with --account\n", more)
	}
}

func showTrouble(out io.Writer, status *control.Status) {
	if len(status.Pauses) > 0 {
		fmt.Fprintln(out)
		showPauses(out, status.Pauses)
	}
	if len(status.Refused) > 0 {
		heading(out, "REFUSED", "STATUS", "REASON", "WEBHOOKS", "LAST")
	}
	for _, r := range status.Refused {
		row(out, r.Key.Namespace, r.Key.Status, r.Key.Reason, r.Total, age(r.Last)+" ago")
	}
	if len(status.Unrouted) > 0 {
		heading(out, "UNROUTED", "KIND", "EVENTS", "LAST")
	}
	for _, r := range status.Unrouted {
		row(out, r.Key.Namespace, r.Key.EventKind, r.Total, age(r.Last)+" ago")
	}
}

type doctorCommand struct{ operatorFlags }

func (*doctorCommand) Help() string {
	return `It exits with 1 if a check fails, and with 0 if there are only warnings.

Examples:

  sluice doctor
  sluice doctor --nats nats://nats.internal:4222 --json`
}

func (c *doctorCommand) Run(ctx context.Context, term *Terminal) error {
	var diagnosis *control.Diagnosis
	if err := c.withClient(func(client *control.Client) (err error) {
		diagnosis, err = client.Doctor(ctx)
		return err
	}); err != nil {
		diagnosis = &control.Diagnosis{Checks: []control.Check{{Name: "service", Level: control.Fail, Detail: err.Error()}}}
	}
	err := c.print(term, diagnosis, func(out io.Writer) {
		for _, check := range diagnosis.Checks {
			row(out, check.Level, check.Name, check.Detail)
		}
	})
	if err == nil && !diagnosis.Healthy {
		return errReported
	}
	return err
}
