package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/flow/flowrpc"
	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/peer"
)

// storeWarnAt is the share of --max-store from which the doctor warns.
const storeWarnAt = 0.8

const traceWithin = 2 * time.Second

func (s *Service) doctor(ctx context.Context, _ api.DoctorRequest) (*api.Diagnosis, error) {
	status, err := s.status(ctx, api.StatusRequest{})
	if err != nil {
		return nil, err
	}
	secrets, err := askSecrets.Gather(ctx, s.Peers, peer.Nothing{})
	if err != nil {
		return nil, err
	}
	flows, err := s.checkFlows(ctx)
	if err != nil {
		return nil, err
	}
	checks := []api.Check{s.checkServer(), s.checkReplicas(status), checkSecrets(secrets.Answers), checkStore(status), flows, checkWork(status)}
	return &api.Diagnosis{Healthy: !slices.ContainsFunc(checks, func(c api.Check) bool { return c.Level == api.Fail }), Checks: checks}, nil
}

// judge returns a check whose level is that of its worst findings.
func judge(name, fine string, failures, warnings []string) api.Check {
	const mostListed = 10
	findings, more := api.Head(slices.Concat(failures, warnings), mostListed)
	if more > 0 {
		findings = append(findings, fmt.Sprint("and ", more, " more"))
	}
	switch {
	case len(failures) > 0:
		return api.Check{Name: name, Level: api.Fail, Detail: strings.Join(findings, "; ")}
	case len(warnings) > 0:
		return api.Check{Name: name, Level: api.Warn, Detail: strings.Join(findings, "; ")}
	}
	return api.Check{Name: name, Level: api.Pass, Detail: fine}
}

// checkServer need not judge the version: a process refuses to start on one that is too old.
func (s *Service) checkServer() api.Check {
	nc, copies := s.Store.Conn(), s.Store.Layout().Replicas
	var warnings []string
	if nc.ConnectedClusterName() != "" && copies < 3 {
		warnings = append(warnings, fmt.Sprintf("the streams have replicas: %d on a cluster, so losing one server stops them: apply with --replicas 3", copies))
	}
	return judge("server", fmt.Sprintf("NATS %s, stream replicas: %d", nc.ConnectedServerVersion(), copies), nil, warnings)
}

func (s *Service) checkReplicas(status *api.Status) api.Check {
	var failures, warnings []string
	roles, versions, unowned := map[string]int{}, map[string]bool{}, s.Store.Layout().Partitions
	for _, replica := range status.Replicas {
		if replica.Silent {
			warnings = append(warnings, replica.Name+" does not answer")
			continue
		}
		for _, role := range replica.Roles {
			roles[role]++
		}
		versions[replica.Version], unowned = true, unowned-len(replica.Partitions)
	}
	if roles[api.RoleIngest] == 0 {
		failures = append(failures, "no ingest process is running")
	}
	if unowned > 0 {
		failures = append(failures, fmt.Sprintf("%d partitions have no dispatcher", unowned))
	}
	if len(versions) > 1 {
		warnings = append(warnings, "versions differ: "+strings.Join(slices.Sorted(maps.Keys(versions)), ", "))
	}
	fine := fmt.Sprintf("%d ingest, %d dispatch, %d flowrunner", roles[api.RoleIngest], roles[api.RoleDispatch], roles[api.RoleFlowrunner])
	return judge("replicas", fine, failures, warnings)
}

func checkSecrets(reports []secretsReport) api.Check {
	var failures []string
	for _, report := range reports {
		for _, name := range report.Missing {
			failures = append(failures, report.Name+" lacks "+name)
		}
	}
	return judge("secrets", "each process has those that it needs", failures, nil)
}

func checkStore(status *api.Status) api.Check {
	space := status.Store
	failures, used := slices.Clone(space.Faults), humanize.IBytes(space.Bytes)+" of "+humanize.IBytes(uint64(space.MaxBytes))+" used"
	for _, namespace := range status.Namespaces {
		if namespace.Full {
			failures = append(failures, namespace.Namespace+" has filled its share, and its input is refused")
		}
	}
	var warnings []string
	if float64(space.Bytes) > storeWarnAt*float64(space.MaxBytes) {
		warnings = append(warnings, used)
	}
	return judge("store", used, failures, warnings)
}

func checkWork(status *api.Status) api.Check {
	var warnings []string
	for _, namespace := range status.Namespaces {
		for _, flow := range namespace.Flows {
			if flow.Failing || flow.Paused {
				warnings = append(warnings, fmt.Sprintf("%s.%s has %d waiting: %s", flow.Namespace, flow.Flow, flow.Backlog, cmp.Or(flow.Why, "paused")))
			}
		}
		if namespace.Dead > 0 {
			warnings = append(warnings, fmt.Sprintf("%s has dead letters: %d", namespace.Namespace, namespace.Dead))
		}
	}
	for _, refused := range status.Refused {
		if refused.Key.Namespace != "" && status.At.Sub(refused.Last) < time.Minute {
			warnings = append(warnings, fmt.Sprintf("%s refused a webhook in the last minute: %s", refused.Key.Namespace, refused.Key.Reason))
		}
	}
	return judge("work", "no flow is failing or paused, and nothing is dead", nil, warnings)
}

func (s *Service) checkFlows(ctx context.Context) (api.Check, error) {
	var failures, warnings []string
	packs, flows := s.Packs.Packs(), 0
	for _, p := range packs {
		for _, name := range slices.Sorted(maps.Keys(p.Flows)) {
			subject := flowrpc.Flow{Namespace: p.Namespace, Name: name}.Subject()
			if served, err := isServed(ctx, s.Store.Conn(), subject); err != nil {
				return api.Check{}, fmt.Errorf("trace %s: %w", subject, err)
			} else if flows++; !served {
				failures = append(failures, "nobody serves "+subject)
			}
		}
	}
	if len(packs) == 0 {
		warnings = append(warnings, "no pack is installed")
	}
	return judge("flows", fmt.Sprintf("served: %d of %d", flows, flows), failures, warnings), nil
}

// isServed has the server trace where a message would go, without delivering
// one. So it works for external flows too, and runs none.
func isServed(ctx context.Context, nc *nats.Conn, subject string) (bool, error) {
	traces, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return false, err
	}
	defer func() { _ = traces.Unsubscribe() }() // it fails only if the connection is closed
	if err := nc.PublishMsg(&nats.Msg{Subject: subject, Header: nats.Header{"Nats-Trace-Dest": {traces.Subject}, "Nats-Trace-Only": {"true"}}}); err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, traceWithin)
	defer cancel()
	m, err := traces.NextMsgWithContext(ctx)
	if err != nil {
		return false, err
	}
	return gjson.GetBytes(m.Data, `events.#(type=="eg")`).Exists(), nil // an egress
}
