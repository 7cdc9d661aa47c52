package pipeline

import (
	"context"
	"unique"
)

// plan is the Worker's [Planner].
func (w *Worker) plan(ctx context.Context, events []Event) ([]*WorkItem, error) {
	items := make([]*WorkItem, 0, len(events))
	refreshed := false
	for i := range events {
		event := &events[i]
		e := envelopeOf(*event)
		if event.Object, event.Arrival = e.Key(), event.Sequence; e.Replay != nil {
			event.Arrival = e.Replay.Of
		}
		route, err := routeFor(w.cfg.Routes, e)
		if isUnrouted(err) && !e.Unmapped && !refreshed {
			// Ingest may have seen a new pack before this process has.
			if err := w.cfg.Refresh(ctx); err != nil {
				return nil, err
			}
			refreshed = true
			route, _ = routeFor(w.cfg.Routes, e)
		}
		items = appendItems(items, *event, e, route)
	}
	return items, nil
}

// appendItems appends one WorkItem for each flow that route sends e to. An
// event that cannot run gets one as well, and its first try finds out why.
func appendItems(items []*WorkItem, event Event, e *QueueEnvelope, route *Route) []*WorkItem {
	add := func(target *Target, branch string) {
		class := Class{Namespace: e.Namespace, Account: e.Account, Branch: branch, Deletion: e.Deletion}
		if target != nil {
			class.Flow, class.Unordered = target.Flow, target.Unordered
			if e.Replay == nil { // a replay brings its own group
				class.Coalesce = target.Coalesce
			}
		}
		items = append(items, &WorkItem{
			Sequence: event.Sequence, Object: event.Object, Class: unique.Make(class),
			Received: e.ReceivedAt.UnixMilli(), Size: int32(len(event.Data)),
			envelope: e,
		})
	}
	alone := e.Replay != nil && e.Replay.Alone
	switch {
	case alone && e.Replay.Branch != "":
		add(route.branch(e.Replay.Branch), e.Replay.Branch)
	case route == nil || e.Fault != "":
		add(nil, "")
	case alone:
		add(&route.Target, "")
	default:
		add(&route.Target, "")
		for i := range route.Also {
			if ok, err := route.Also[i].accepts(e); ok || err != nil {
				add(&route.Also[i], route.Also[i].Flow)
			}
		}
	}
	return items
}
