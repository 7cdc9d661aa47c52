// Package history tells what became of events and objects.
package history

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/letters"
	"github.com/sluice/sluice/internal/ops/peer"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

// A Service answers events, event and object.
type Service struct {
	Store   *streams.Store
	Peers   *peer.Gatherer
	Letters *letters.Service
}

// Register adds s's operations to table.
func (s *Service) Register(table *api.Table) {
	api.OpEvents.Handle(table, s.events)
	api.OpEvent.Handle(table, s.event)
	api.OpObject.Handle(table, s.object)
}

const (
	// searchTime is how long one page of a search reads on.
	searchTime = 150 * time.Millisecond
	// A search reads backwards in windows, which grow while it finds too little.
	minWindow, maxWindow = 64, 8192
	maxHistory           = 200
)

func searchFor(scope api.Scope, period api.Period) streams.Search {
	return streams.Search{
		Since: period.Since.Time(), Until: period.Until.Time(), Mentions: cmp.Or(scope.SourceID, scope.Account, scope.Namespace),
		Match: func(e *pipeline.QueueEnvelope) bool { return scope.Holds(e.Object(), e.EventKind) },
	}
}

// A found event has let go of its payload, and is yet to get its runs.
type found struct {
	api.Event
	key    pipeline.Digest
	stored time.Time
	// branch is the further flow that a replay is confined to, if any.
	branch string
}

func foundOf(e *streams.StoredEvent) found {
	f := found{key: e.Key(), stored: e.Stored, Event: api.Event{
		Sequence: e.Sequence, ID: e.ID, EventID: e.EventID, Object: e.Object(), EventKind: e.EventKind,
		ReceivedAt: e.ReceivedAt, Deletion: e.Deletion,
	}}
	for _, text := range []*string{&f.ID, &f.EventID, &f.Namespace, &f.Account, &f.Kind, &f.SourceID, &f.EventKind} {
		*text = strings.Clone(*text)
	}
	if e.Replay != nil {
		f.ReplayOf = e.Replay.Of
		if e.Replay.Alone {
			f.branch = e.Replay.Branch
		}
	}
	return f
}

func (s *Service) events(ctx context.Context, r api.EventsRequest) (*api.Events, error) {
	search := searchFor(r.Scope, r.Period)
	if inScope := search.Match; r.ID != "" {
		search.Mentions = r.ID
		search.Match = func(e *pipeline.QueueEnvelope) bool { return (e.ID == r.ID || e.EventID == r.ID) && inScope(e) }
	}
	stretch, err := s.Store.History().Stretch(ctx, search)
	if err != nil {
		return nil, err
	}
	first, end := stretch.Bounds()
	end = min(end+1, cmp.Or(r.Before, math.MaxUint64))
	var page []found
	for window, began := uint64(minWindow), time.Now(); end > first && len(page) < r.Size(); window = min(4*window, maxWindow) {
		from, wanted := end-min(window, end-first), api.Newest[found]{Most: r.Size() - len(page)}
		if err := stretch.Within(from, end-1).Each(ctx, func(e *streams.StoredEvent) error {
			wanted.Add(foundOf(e))
			return nil
		}); err != nil {
			return nil, err
		}
		if page, end = append(wanted.Values(), page...), from; wanted.Dropped > 0 {
			end = page[0].Sequence
		}
		if time.Since(began) > searchTime {
			break
		}
	}
	slices.Reverse(page)
	reply := &api.Events{}
	if end > first {
		reply.Next = end
	}
	reply.Events, err = s.withRuns(ctx, page)
	return reply, err
}

func (s *Service) event(ctx context.Context, r api.ShowRequest) (*api.EventDetail, error) {
	e, err := s.Store.History().Event(ctx, r.Sequence)
	if errors.Is(err, streams.ErrGone) {
		return nil, api.NotFound("event %d is not in the history", r.Sequence)
	} else if err != nil {
		return nil, err
	}
	events, err := s.withRuns(ctx, []found{foundOf(e)})
	if err != nil {
		return nil, err
	}
	detail := &api.EventDetail{Event: events[0], Payload: e.Payload, Clipped: len(e.Payload) > api.MaxShown}
	if detail.Clipped {
		detail.Payload = api.Clip(e.Payload)
	}
	return detail, nil
}

func (s *Service) object(ctx context.Context, r api.ObjectRequest) (*api.History, error) {
	key := r.Key()
	stretch, err := s.Store.History().Stretch(ctx, streams.Search{Object: key, Mentions: r.SourceID})
	if err != nil {
		return nil, err
	}
	retained := api.Newest[found]{Most: maxHistory}
	if err := stretch.Each(ctx, func(e *streams.StoredEvent) error {
		retained.Add(foundOf(e))
		return nil
	}); err != nil {
		return nil, err
	}
	events, since := retained.Values(), time.Now()
	if len(events) > 0 {
		since = events[0].stored
	}
	fates, err := s.fatesOf(ctx, []pipeline.Digest{key}, since, &r.Object)
	if err != nil {
		return nil, err
	}
	history := &api.History{Object: r.Object, Earlier: retained.Dropped, Events: []api.Event{}, SyncStates: fates.lastSyncStates(), Letters: []api.Letter{}}

	from, _ := stretch.Bounds()
	for _, item := range slices.Backward(fates.keptBefore(from)) {
		if len(events) == maxHistory {
			history.Earlier++
		} else if e, err := s.Store.History().KeptEvent(ctx, item.Sequence, item.Kept); err == nil {
			events = slices.Insert(events, 0, foundOf(e))
		} else if !errors.Is(err, streams.ErrGone) {
			return nil, err
		}
	}
	for _, e := range events {
		history.Events = append(history.Events, fates.tell(e))
	}

	dead := api.Newest[api.Letter]{Most: api.DefaultLimit}
	err = s.Letters.Select(ctx, api.LetterFilter{Scope: api.Scope{SourceID: r.SourceID}}, func(info streams.LetterInfo) error {
		if info.Key == key {
			dead.Add(letters.Brief(info))
		}
		return nil
	})
	history.Letters = append(history.Letters, dead.Values()...)
	return history, err
}

// withRuns tells what became of events.
func (s *Service) withRuns(ctx context.Context, all []found) ([]api.Event, error) {
	events := make([]api.Event, len(all))
	if len(all) == 0 {
		return events, nil
	}
	objects, since := map[pipeline.Digest]struct{}{}, all[0].stored
	for _, e := range all {
		if objects[e.key] = struct{}{}; e.stored.Before(since) {
			since = e.stored
		}
	}
	fates, err := s.fatesOf(ctx, slices.Collect(maps.Keys(objects)), since, nil)
	if err != nil {
		return nil, err
	}
	for i, e := range all {
		events[i] = fates.tell(e)
	}
	return events, nil
}
