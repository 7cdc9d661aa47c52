package status

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/share"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

// A workTally sums up work by namespace, by flow and by account.
type workTally map[workKey]*workRow

type workKey struct{ namespace, flow, account string }

type workRow struct {
	api.Work
	whySince time.Time
}

// each edits the rows that some work counts for.
func (t workTally) each(namespace, flow, account string, edit func(*workRow)) {
	keys := []workKey{{namespace, "", ""}}
	if flow != "" {
		if keys = append(keys, workKey{namespace, flow, ""}); account != "" {
			keys = append(keys, workKey{namespace, flow, account})
		}
	}
	for _, key := range keys {
		if t[key] == nil {
			t[key] = &workRow{Work: api.Work{Namespace: key.namespace, Flow: key.flow, Account: key.account}}
		}
		edit(t[key])
	}
}

func (t workTally) addPacks(packs []*pack.Pack) {
	for _, p := range packs {
		t.each(p.Namespace, "", "", func(*workRow) {})
		for flow := range p.Flows {
			t.each(p.Namespace, flow, "", func(*workRow) {})
		}
	}
}

func (t workTally) addReport(r report) {
	for _, tries := range r.Counts.Tries {
		t.each(tries.Key.Namespace, tries.Key.Flow, tries.Key.Account, func(row *workRow) {
			switch tries.Key.Outcome {
			case pipeline.Done:
				row.Done.Add(tries.Count)
			case pipeline.Retrying, pipeline.Dead:
				row.Failed.Add(tries.Count)
			case pipeline.Unrouted:
				row.Unrouted.Add(tries.Count)
			}
		})
	}
	for _, lane := range r.Lanes {
		why := pipeline.Brief(lane.Trouble)
		if lane.Paused {
			why = "paused"
		}
		t.each(lane.Namespace, lane.Flow, lane.Account, func(row *workRow) {
			if row.Backlog == 0 || lane.Oldest.Before(row.Oldest) {
				row.Oldest = lane.Oldest
			}
			if why != "" && (row.Why == "" || lane.Oldest.Before(row.whySince)) {
				row.Why, row.whySince = why, lane.Oldest
			}
			row.Backlog, row.Running, row.Failing = row.Backlog+lane.Backlog, row.Running+lane.Running, row.Failing || lane.Failing
		})
	}
}

func (t workTally) addLetters(dead map[share.Key]streams.LetterCount) {
	for owner, count := range dead {
		t.each(owner.Namespace, owner.Flow, owner.Account, func(row *workRow) { row.Dead += count.Letters })
	}
}

func (t workTally) addPauses(pauses []pipeline.Pause) {
	for key, row := range t {
		row.Paused = slices.ContainsFunc(pauses, func(p pipeline.Pause) bool {
			return p.Namespace == key.namespace && api.Selects(p.Flow, key.flow) && api.Selects(p.Account, key.account)
		})
	}
}

// split returns the namespaces by name, and the accounts with the worst first.
func (t workTally) split(r api.StatusRequest) (namespaces []api.NamespaceStatus, accounts []api.Work) {
	namespaces = []api.NamespaceStatus{}
	for _, key := range slices.SortedFunc(maps.Keys(t), func(a, b workKey) int {
		return cmp.Or(strings.Compare(a.namespace, b.namespace), strings.Compare(a.flow, b.flow), strings.Compare(a.account, b.account))
	}) {
		switch work := t[key].Work; {
		case !api.Selects(r.Namespace, key.namespace):
		case key.flow == "":
			namespaces = append(namespaces, api.NamespaceStatus{Work: work, Flows: []api.Work{}})
		case key.account == "":
			last := &namespaces[len(namespaces)-1]
			last.Flows = append(last.Flows, work)
		case api.Selects(r.Account, key.account):
			accounts = append(accounts, work)
		}
	}
	slices.SortStableFunc(accounts, func(a, b api.Work) int {
		return cmp.Or(cmp.Compare(b.Backlog, a.Backlog), cmp.Compare(b.Dead, a.Dead), cmp.Compare(b.Done.Rate, a.Done.Rate))
	})
	return namespaces, accounts
}
