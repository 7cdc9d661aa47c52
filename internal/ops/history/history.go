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
)

// A found event has let go of its payload, and is yet to get its runs.
type found struct {
	api.Event
	key    pipeline.Digest
	stored time.Time
	// alone says that it is a replay for one flow, which is flow.
	alone bool
	flow  string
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
			f.alone, f.flow = true, e.Replay.Flow
		}
	}
	return f
}

func (s *Service) events(ctx context.Context, r api.EventsRequest) (*api.Events, error) {
	matches, err := s.Store.History().Find(ctx, streams.Search{
		Since: r.Since.Time(), Until: r.Until.Time(), Mentions: cmp.Or(r.ID, r.Mention()),
		Match: func(e *pipeline.QueueEnvelope) bool {
			return (r.ID == "" || e.ID == r.ID || e.EventID == r.ID) && r.HoldsEvent(e)
		},
	})
	if err != nil {
		return nil, err
	}
	first, last := matches.Bounds()
	end := min(last+1, cmp.Or(r.Before, math.MaxUint64))
	var page []found
	began := time.Now()
	for window := uint64(minWindow); end > first && len(page) < r.Size(); window = min(4*window, maxWindow) {
		from, wanted := end-min(window, end-first), api.Newest[found]{Most: r.Size() - len(page)}
		if err := matches.Within(from, end-1).Each(ctx, func(e *streams.StoredEvent) error {
			wanted.Add(foundOf(e))
			return nil
		}); err != nil {
			return nil, err
		}
		page, end = append(wanted.Values(), page...), from
		if wanted.Dropped > 0 {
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
	}
	if err != nil {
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

// withRuns tells what became of events.
func (s *Service) withRuns(ctx context.Context, all []found) ([]api.Event, error) {
	events := make([]api.Event, len(all))
	if len(all) == 0 {
		return events, nil
	}
	objects, since := map[pipeline.Digest]struct{}{}, all[0].stored
	for _, e := range all {
		objects[e.key] = struct{}{}
		if e.stored.Before(since) {
			since = e.stored
		}
	}
	known, err := s.outcomesOf(ctx, streams.NoteSearch{Objects: slices.Collect(maps.Keys(objects)), Since: since})
	if err != nil {
		return nil, err
	}
	for i, e := range all {
		events[i] = known.tell(e)
	}
	return events, nil
}
