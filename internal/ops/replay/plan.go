package replay

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/pipeline"
)

// maxPlanned bounds a job's memory: it takes up to 500 bytes for each entry.
const maxPlanned = 1_000_000

func checkSize(entries int) error {
	if entries > maxPlanned {
		return pipeline.GiveUp(fmt.Errorf(
			"one job takes up to %d events: divide it by --account, --object-kind or --flow, or by time", maxPlanned))
	}
	return nil
}

// A plan is what a replay will do, without the payloads.
type plan struct {
	from source
	// items has each object's together and oldest first, so that no destination
	// is left on an old event for longer than it takes to send the newer ones.
	items    []item
	timeline *timeline
	// flows counts the runs of each flow, and skipped the entries that have none.
	flows   map[string]int
	skipped int
	// force sends what is superseded too.
	force bool
}

// An item is an [entry] in a plan.
type item struct {
	sequence, arrival uint64
	// place is the sequence of the first entry of the same object.
	place       uint64
	size        int32
	indivisible bool
	runs        []plannedRun
}

type plannedRun struct {
	origin    pipeline.Digest
	track     *track
	onPayload bool
}

// A meter is told what a job is doing, and how far that has come.
type meter func(ctx context.Context, step string, done, total int) error

func (s *Service) plan(ctx context.Context, from source, job string, show meter) (*plan, error) {
	if err := s.Packs.Refresh(ctx); err != nil {
		return nil, err
	}
	p := &plan{from: from, timeline: newTimeline(s.Store.History(), s.Packs, job), flows: map[string]int{}}
	places, oldest := map[pipeline.Digest]uint64{}, uint64(math.MaxUint64)
	if err := from.each(ctx, func(e *entry) error {
		if len(e.runs) == 0 {
			p.skipped++
			return nil
		}
		object := e.runs[0].Event.Key()
		places[object], oldest = cmp.Or(places[object], e.sequence), min(oldest, e.arrival)
		it := item{e.sequence, e.arrival, places[object], int32(e.size), e.indivisible, make([]plannedRun, len(e.runs))}
		for i := range e.runs {
			r := &e.runs[i]
			it.runs[i] = plannedRun{r.Origin, p.timeline.add(r), onPayload(s.Packs, r.flow, &r.Event)}
			p.flows[r.flow]++
		}
		p.items = append(p.items, it)
		return cmp.Or(checkSize(len(p.items)), show(ctx, "selecting", len(p.items), 0))
	}); err != nil || len(p.items) == 0 {
		return p, err
	}
	slices.SortStableFunc(p.items, func(a, b item) int {
		return cmp.Or(cmp.Compare(a.place, b.place), cmp.Compare(a.arrival, b.arrival))
	})
	seen := 0
	return p, p.timeline.begin(ctx, oldest, func() error {
		seen++
		return show(ctx, "looking for later events", seen, 0)
	})
}

// A decision is what is to be done with an item, as far as the history is read.
type decision struct {
	// send has the origins of the runs that are to be stored.
	send []pipeline.Digest
	// stored says that a run is in the history already.
	stored bool
	// held is the strongest reason for which a run is not sent.
	held verdict
}

func (p *plan) decide(it *item) (d decision) {
	doubted := false
	for _, r := range it.runs {
		if _, stored := p.timeline.stored[r.origin]; stored {
			d.stored = true
			continue
		}
		v := safe
		if r.onPayload && !p.force {
			v = r.track.judge(it.arrival, p.timeline.knownFrom)
		}
		if v == safe {
			d.send = append(d.send, r.origin)
		}
		d.held, doubted = max(d.held, v), doubted || v == uncertain
	}
	if it.indivisible && doubted {
		return decision{held: uncertain}
	}
	return d
}

// storedBy reports whether the history has a run of an item that this job
// stored after a sequence, and whether it has one from another job.
func (p *plan) storedBy(it *item, after uint64) (own, other bool) {
	for _, r := range it.runs {
		if replay, stored := p.timeline.stored[r.origin]; stored {
			own, other = own || replay.own && replay.sequence > after, other || !replay.own
		}
	}
	return own, other
}

// count returns what carrying out p would do now.
func (p *plan) count() (report api.Job) {
	report.Skipped = p.skipped
	for i := range p.items {
		d := p.decide(&p.items[i])
		if len(d.send) > 0 {
			report.Replayed++
		} else if d.stored {
			report.Skipped++
		}
		countHeld(&report, d.held)
	}
	return report
}

func countHeld(report *api.Job, held verdict) {
	switch held {
	case superseded:
		report.Superseded++
	case uncertain:
		report.Uncertain++
	}
}
