package status

import (
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/stats"
	"github.com/sluice/sluice/internal/pack"
)

// quotasOf returns the use of each limit that the packs declare.
func quotasOf(packs []*pack.Pack, calls []stats.Row[stats.CallKey]) []api.Quota {
	counts := map[stats.CallKey]stats.Count{}
	spending := map[stats.CallKey]float64{} // a second
	for _, row := range calls {
		key := row.Key
		key.Verdict, key.Cost = "", 0
		spending[key] += row.Rate * float64(row.Key.Cost)
		row.Add(counts[key])
		counts[key] = row.Count
	}
	quotas := []api.Quota{}
	for _, p := range packs {
		for _, name := range slices.Sorted(maps.Keys(p.Credentials)) {
			credential := p.Credentials[name]
			for _, class := range slices.Sorted(maps.Keys(credential.Limits)) {
				key := stats.CallKey{Namespace: p.Namespace, Credential: strings.ToLower(name), EndpointClass: class}
				q := api.Quota{
					Namespace: key.Namespace, Credential: key.Credential, EndpointClass: class,
					PerAccount: credential.PerAccount(), Calls: counts[key],
				}
				for _, limit := range credential.Limits[class] {
					q.Limits = append(q.Limits, limit.String())
					if !q.PerAccount {
						q.Use = max(q.Use, spending[key]*limit.Per.Seconds()/float64(limit.Calls))
					}
				}
				quotas = append(quotas, q)
			}
		}
	}
	return quotas
}
