package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/pipeline"
)

// behindAfter is the age from which work that moves, or that waits for its own
// rate limit, is too slow to be well.
const behindAfter = 15 * time.Minute

func findInWork(facts *Facts) []Finding {
	return slices.Concat(findInQueues(facts), findInLanes(facts), findPaused(facts), findDead(facts))
}

// kindOf returns what is wrong with a lane of p, or "" if nothing is.
func kindOf(lane *pipeline.LaneStatus, p *Process) Kind {
	meantToMove := !lane.StalledSince.IsZero()
	switch {
	case lane.Paused:
		return ""
	case meantToMove && p.Now.Sub(lane.StalledSince) >= StuckAfter && !waitsItsTurn(lane, p):
		return KindStuck
	case lane.Orphaned > 0:
		return KindOrphaned
	case lane.Retrying > 0 || lane.Failing:
		return KindRetrying
	case (meantToMove || lane.Held) && p.Now.Sub(lane.Oldest) >= behindAfter:
		return KindBehind
	}
	return ""
}

// waitsItsTurn reports whether a lane stands still only because its flow is busy
// with other accounts. Among thousands, a turn may be long in coming.
func waitsItsTurn(lane *pipeline.LaneStatus, p *Process) bool {
	troubled := lane.Trouble != "" || lane.Held || lane.Failing || lane.Retrying > 0 || lane.Orphaned > 0
	flowMoves := p.Now.Sub(p.Finished[FlowName{lane.Namespace, lane.Flow}]) < StuckAfter
	return !troubled && lane.Running+lane.Reading == 0 && flowMoves
}

// A laneGroup sums up the lanes of one flow that have the same thing wrong,
// over all accounts and dispatchers.
type laneGroup struct {
	accounts                                      map[string]bool
	backlog, running, reading, retrying, orphaned int
	stalled, oldest                               time.Duration
	// causes counts the lanes by their trouble.
	causes map[string]int
}

func (g *laneGroup) add(lane *pipeline.LaneStatus, now time.Time) {
	g.accounts[lane.Account] = true
	g.backlog += lane.Backlog
	g.running += lane.Running
	g.reading += lane.Reading
	g.retrying += lane.Retrying
	g.orphaned += lane.Orphaned
	g.oldest = max(g.oldest, now.Sub(lane.Oldest))
	if !lane.StalledSince.IsZero() {
		g.stalled = max(g.stalled, now.Sub(lane.StalledSince))
	}
	if lane.Trouble != "" {
		g.causes[lane.Trouble]++
	}
}

// cause returns the trouble that most lanes have, or "".
func (g *laneGroup) cause() (commonest string) {
	for cause, lanes := range g.causes {
		if cmp.Or(cmp.Compare(lanes, g.causes[commonest]), cmp.Compare(commonest, cause)) > 0 {
			commonest = cause
		}
	}
	return commonest
}

// symptom says what can be seen of lanes that are stuck with no error.
func (g *laneGroup) symptom() string {
	switch {
	case g.running > 0:
		return "no error yet, but no answer either to " + counted(g.running, "run") + " in flight"
	case g.reading > 0:
		return "no error yet, but no answer either to the reads of " + counted(g.reading, "record")
	default:
		return "no run starts, and no error says why"
	}
}

func (g *laneGroup) finding(kind Kind, flow FlowName) Finding {
	f := Finding{Level: Warning, Kind: kind, Namespace: flow.Namespace, Flow: flow.Flow}
	name := fmt.Sprintf("%s (%d accounts)", nameOf(flow.Namespace, flow.Flow, ""), len(g.accounts))
	if len(g.accounts) == 1 {
		f.Account = slices.Collect(maps.Keys(g.accounts))[0]
		name = nameOf(flow.Namespace, flow.Flow, f.Account)
	}
	cause := g.cause()
	switch kind {
	case KindStuck:
		f.Level = Failed
		f.Detail = fmt.Sprintf("%s is stuck, with %d waiting and none finished for %v",
			name, g.backlog, seconds(g.stalled))
		cause = cmp.Or(cause, g.symptom())
	case KindOrphaned:
		f.Detail = fmt.Sprintf("%s has %s whose flow an edit of the pack took away",
			name, counted(g.orphaned, "object"))
	case KindRetrying:
		f.Detail = fmt.Sprintf("%s is retrying %s", name, counted(g.retrying, "object"))
	default:
		f.Detail = fmt.Sprintf("%s is behind, with %d waiting, the oldest for %v", name, g.backlog, seconds(g.oldest))
	}
	return f.because(cause)
}

func findInLanes(facts *Facts) (findings []Finding) {
	type key struct {
		FlowName
		kind Kind
	}
	groups := map[key]*laneGroup{}
	for i := range facts.Processes {
		p := &facts.Processes[i]
		for j := range p.Lanes {
			lane := &p.Lanes[j]
			k := key{FlowName{lane.Namespace, lane.Flow}, kindOf(lane, p)}
			if k.kind == "" {
				continue
			}
			if groups[k] == nil {
				groups[k] = &laneGroup{accounts: map[string]bool{}, causes: map[string]int{}}
			}
			groups[k].add(lane, p.Now)
		}
	}
	for k, group := range groups {
		findings = append(findings, group.finding(k.kind, k.FlowName))
	}
	slices.SortFunc(findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Flow, b.Flow), cmp.Compare(a.Kind, b.Kind))
	})
	return findings
}

// findPaused finds no stall, since a pause is on purpose. But it is easily forgotten.
func findPaused(facts *Facts) (findings []Finding) {
	for _, p := range facts.Pauses {
		f := found(Warning, KindPaused, "%s is paused", nameOf(p.Namespace, p.Flow, p.Account))
		f.Namespace, f.Flow, f.Account = p.Namespace, p.Flow, p.Account
		findings = append(findings, f)
	}
	return findings
}

func findDead(facts *Facts) (findings []Finding) {
	for _, namespace := range slices.Sorted(maps.Keys(facts.Dead)) {
		if n := facts.Dead[namespace]; n > 0 {
			f := found(Warning, KindDead, "%s has %s", namespace, counted(n, "dead letter"))
			findings = append(findings, f.in(namespace))
		}
	}
	return findings
}
