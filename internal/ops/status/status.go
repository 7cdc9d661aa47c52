// Package status tells how the whole cluster is doing.
package status

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/peer"
	"github.com/sluice/sluice/internal/ops/stats"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

// Packs knows the packs in force.
type Packs interface{ Packs() []*pack.Pack }

// A Service answers status, tail and doctor, for the whole cluster.
type Service struct {
	Store   *streams.Store
	Peers   *peer.Gatherer
	Packs   Packs
	Letters *streams.Letters
	// Jobs returns those that have not ended.
	Jobs func(context.Context) ([]api.Job, error)
}

// Register adds s's operations to table.
func (s *Service) Register(table *api.Table) {
	api.OpStatus.Handle(table, s.status)
	api.OpTail.Handle(table, s.tail)
	api.OpDoctor.Handle(table, s.doctor)
}

func (s *Service) status(ctx context.Context, r api.StatusRequest) (*api.Status, error) {
	reports, err := askReport.Gather(ctx, s.Peers, peer.Nothing{})
	if err != nil {
		return nil, err
	}
	status := &api.Status{At: time.Now(), Replicas: replicasOf(reports)}
	if status.Store, err = s.Store.Space(ctx); err != nil {
		return nil, err
	}
	pauses, err := s.Store.Pauses().List(ctx)
	if err != nil {
		return nil, err
	}
	status.Pauses = append([]pipeline.Pause{}, pauses...)
	status.Jobs, err = s.Jobs(ctx)
	if err != nil {
		return nil, err
	}
	dead, err := s.Letters.Tally(ctx)
	if err != nil {
		return nil, err
	}

	packs, tally := s.Packs.Packs(), workTally{}
	var counts stats.Snapshot
	for _, report := range reports.Answers {
		tally.addReport(report)
		counts.Webhooks, counts.Accepted = append(counts.Webhooks, report.Counts.Webhooks...), append(counts.Accepted, report.Counts.Accepted...)
		counts.Unrouted, counts.Calls = append(counts.Unrouted, report.Counts.Unrouted...), append(counts.Calls, report.Counts.Calls...)
	}
	tally.addPacks(packs)
	tally.addLetters(dead)
	tally.addPauses(status.Pauses)
	status.Namespaces, status.Accounts = tally.split(r)
	status.Accounts, status.MoreAccounts = api.Head(status.Accounts, api.MaxRows)

	accepted := sumRows(counts.Accepted)
	for i := range status.Namespaces {
		namespace := &status.Namespaces[i]
		namespace.Accepted, namespace.Full = accepted[stats.NamespaceKey(namespace.Namespace)], slices.Contains(s.Store.Gate().FullNamespaces(), namespace.Namespace)
	}
	status.Refused = largest(counts.Webhooks, func(k stats.WebhookKey) bool { return k.Reason != "" && api.Selects(r.Namespace, k.Namespace) })
	status.Unrouted = largest(counts.Unrouted, func(k stats.UnroutedKey) bool { return api.Selects(r.Namespace, k.Namespace) })
	status.Quotas = slices.DeleteFunc(quotasOf(packs, counts.Calls), func(q api.Quota) bool { return !api.Selects(r.Namespace, q.Namespace) })
	return status, nil
}

func sumRows[K comparable](rows []stats.Row[K]) map[K]stats.Count {
	sums := map[K]stats.Count{}
	for _, row := range rows {
		row.Add(sums[row.Key])
		sums[row.Key] = row.Count
	}
	return sums
}

// largest sums the processes' rows, and returns the largest of those that keep takes.
func largest[K comparable](rows []stats.Row[K], keep func(K) bool) []stats.Row[K] {
	var sums []stats.Row[K]
	for key, count := range sumRows(rows) {
		if keep(key) {
			sums = append(sums, stats.Row[K]{Key: key, Count: count})
		}
	}
	slices.SortFunc(sums, func(a, b stats.Row[K]) int {
		return cmp.Or(cmp.Compare(b.Total, a.Total), strings.Compare(fmt.Sprint(a.Key), fmt.Sprint(b.Key)))
	})
	sums, _ = api.Head(sums, api.MaxRows)
	return sums
}

func replicasOf(reports peer.Gathered[report]) []api.Replica {
	var replicas []api.Replica
	for _, report := range reports.Answers {
		replicas = append(replicas, report.Replica)
	}
	for _, name := range reports.Silent {
		replicas = append(replicas, api.Replica{Name: name, Silent: true})
	}
	for _, member := range reports.Roster {
		replica := &replicas[slices.IndexFunc(replicas, func(r api.Replica) bool { return r.Name == member.Name })]
		if replica.Silent {
			replica.Roles = append(replica.Roles, member.Role)
		}
		if member.Role == api.RoleDispatch {
			replica.Partitions = member.Units
		}
	}
	return replicas
}

func quotasOf(packs []*pack.Pack, calls []stats.Row[stats.CallKey]) []api.Quota {
	spending := map[stats.CallKey]float64{} // a second
	for i, row := range calls {
		calls[i].Key.Verdict, calls[i].Key.Cost = "", 0
		spending[calls[i].Key] += row.Rate * float64(row.Key.Cost)
	}
	sums, quotas := sumRows(calls), []api.Quota{}
	for _, p := range packs {
		for _, name := range slices.Sorted(maps.Keys(p.Credentials)) {
			credential := p.Credentials[name]
			for _, class := range slices.Sorted(maps.Keys(credential.Limits)) {
				q := api.Quota{Namespace: p.Namespace, Credential: strings.ToLower(name), EndpointClass: class, PerAccount: credential.PerAccount()}
				key := stats.CallKey{Namespace: q.Namespace, Credential: q.Credential, EndpointClass: class}
				q.Calls = sums[key]
				for _, limit := range credential.Limits[class] {
					if q.Limits = append(q.Limits, limit.String()); !q.PerAccount {
						q.Use = max(q.Use, spending[key]*limit.Per.Seconds()/float64(limit.Calls))
					}
				}
				quotas = append(quotas, q)
			}
		}
	}
	return quotas
}

func (s *Service) tail(ctx context.Context, r api.TailRequest) (*api.Tail, error) {
	r.Watch = cmp.Or(r.Watch, rand.Text())
	feeds, err := askTail.Gather(ctx, s.Peers, r)
	tail := &api.Tail{Watch: r.Watch}
	for _, feed := range feeds.Answers {
		tail.Entries, tail.Dropped = append(tail.Entries, feed.Entries...), tail.Dropped+feed.Dropped
	}
	slices.SortStableFunc(tail.Entries, func(a, b stats.Entry) int { return a.At.Compare(b.At) })
	var dropped int
	tail.Entries, dropped = api.Head(tail.Entries, api.MaxLimit)
	tail.Dropped += dropped
	return tail, err
}
