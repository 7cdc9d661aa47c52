package control

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/ops/stats"
	"github.com/sluice/sluice/internal/pack"
)

// maxRows bounds each list whose length is up to the senders.
const maxRows = 100

func (s *Service) status(ctx context.Context, r StatusRequest) (*Status, error) {
	reports, err := gather[report](ctx, s, question{subject: askReport, body: nothing{}})
	if err != nil {
		return nil, err
	}
	status := &Status{At: time.Now(), Replicas: replicasOf(reports), Jobs: []Job{}}
	if status.Store, err = s.Store.Space(ctx); err != nil {
		return nil, err
	}
	if status.Pauses, err = s.pauses(ctx); err != nil {
		return nil, err
	}
	if err := s.letters.Refresh(ctx); err != nil {
		return nil, err
	}

	packs, tally := s.Packs.Packs(), workTally{}
	var counts stats.Snapshot
	for _, report := range reports.answers {
		status.Jobs = append(status.Jobs, report.Jobs...)
		tally.addReport(report)
		counts.Webhooks, counts.Accepted = append(counts.Webhooks, report.Counts.Webhooks...), append(counts.Accepted, report.Counts.Accepted...)
		counts.Unrouted, counts.Calls = append(counts.Unrouted, report.Counts.Unrouted...), append(counts.Calls, report.Counts.Calls...)
	}
	tally.addPacks(packs)
	tally.addLetters(s.letters)
	tally.addPauses(status.Pauses)
	status.Namespaces, status.Accounts = tally.split(r)
	status.Accounts, status.MoreAccounts = head(status.Accounts, maxRows)

	accepted := sumRows(counts.Accepted)
	for i := range status.Namespaces {
		namespace := &status.Namespaces[i]
		namespace.Accepted, namespace.Full = accepted[stats.NamespaceKey(namespace.Namespace)], slices.Contains(s.Store.FullNamespaces(), namespace.Namespace)
	}
	status.Refused = largest(counts.Webhooks, func(k stats.WebhookKey) bool { return k.Reason != "" && selects(r.Namespace, k.Namespace) })
	status.Unrouted = largest(counts.Unrouted, func(k stats.UnroutedKey) bool { return selects(r.Namespace, k.Namespace) })
	status.Quotas = slices.DeleteFunc(quotasOf(packs, counts.Calls), func(q Quota) bool { return !selects(r.Namespace, q.Namespace) })
	return status, nil
}

// head returns up to n of rows, never nil, and how many it left out.
func head[T any](rows []T, n int) ([]T, int) {
	n = min(n, len(rows))
	return append([]T{}, rows[:n]...), len(rows) - n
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
	sums, _ = head(sums, maxRows)
	return sums
}

func replicasOf(reports gathering[report]) []Replica {
	var replicas []Replica
	for _, report := range reports.answers {
		replicas = append(replicas, report.Replica)
	}
	for _, name := range reports.silent {
		replicas = append(replicas, Replica{Name: name, Silent: true})
	}
	for _, member := range reports.roster {
		replica := &replicas[slices.IndexFunc(replicas, func(r Replica) bool { return r.Name == member.Name })]
		if replica.Silent {
			replica.Roles = append(replica.Roles, member.Role)
		}
		if member.Role == RoleDispatch {
			replica.Partitions = member.Units
		}
	}
	return replicas
}

func quotasOf(packs []*pack.Pack, calls []stats.Row[stats.CallKey]) []Quota {
	spending := map[stats.CallKey]float64{} // a second
	for i, row := range calls {
		calls[i].Key.Verdict, calls[i].Key.Cost = "", 0
		spending[calls[i].Key] += row.Rate * float64(row.Key.Cost)
	}
	sums, quotas := sumRows(calls), []Quota{}
	for _, p := range packs {
		for _, name := range slices.Sorted(maps.Keys(p.Credentials)) {
			credential := p.Credentials[name]
			for _, class := range slices.Sorted(maps.Keys(credential.Limits)) {
				q := Quota{Namespace: p.Namespace, Credential: strings.ToLower(name), EndpointClass: class, PerAccount: credential.PerAccount()}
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

func (s *Service) tail(ctx context.Context, r TailRequest) (*Tail, error) {
	r.Watch = cmp.Or(r.Watch, rand.Text())
	feeds, err := gather[Tail](ctx, s, question{subject: askTail, body: r})
	tail := &Tail{Watch: r.Watch}
	for _, feed := range feeds.answers {
		tail.Entries, tail.Dropped = append(tail.Entries, feed.Entries...), tail.Dropped+feed.Dropped
	}
	slices.SortStableFunc(tail.Entries, func(a, b stats.Entry) int { return a.At.Compare(b.At) })
	var dropped int
	tail.Entries, dropped = head(tail.Entries, maxLimit)
	tail.Dropped += dropped
	return tail, err
}
