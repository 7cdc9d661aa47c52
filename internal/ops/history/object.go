package history

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/letters"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

const (
	maxHistory = 200
	// accountSearchTime bounds the search for an object's account, which has no index.
	accountSearchTime = 10 * time.Second
)

func (s *Service) object(ctx context.Context, r api.ObjectRequest) (*api.History, error) {
	history, err := s.historyOf(ctx, r.Object)
	if err != nil || r.Account != "" || len(history.Events)+len(history.SyncStates)+len(history.Letters) > 0 {
		return history, err
	}
	accounts, whole, err := s.accountsWith(ctx, r.Object)
	if err != nil {
		return nil, err
	}
	if len(accounts) != 1 {
		history.Accounts, _ = api.Head(accounts, api.MaxRows)
		history.Unsearched = !whole
		return history, nil
	}
	r.Account = accounts[0]
	history, err = s.historyOf(ctx, r.Object)
	if err != nil {
		return nil, err
	}
	history.Unsearched = !whole
	return history, nil
}

// accountsWith returns the accounts that have an object of o's namespace, kind
// and id, and whether it had time to read the whole history.
func (s *Service) accountsWith(ctx context.Context, o pipeline.Object) (_ []string, whole bool, _ error) {
	scope := api.Scope{Namespace: o.Namespace, ObjectKind: o.Kind, SourceID: o.SourceID}
	accounts := map[string]struct{}{}
	if err := s.Letters.Select(ctx, api.LetterFilter{Scope: scope}, func(info streams.LetterInfo) error {
		accounts[info.Object().Account] = struct{}{}
		return nil
	}); err != nil {
		return nil, false, err
	}
	events, err := s.Store.History().Find(ctx, streams.Search{Mentions: scope.Mention(), Match: scope.HoldsEvent})
	if err != nil {
		return nil, false, err
	}
	const window = 50_000
	first, last := events.Bounds()
	end := last + 1
	for began := time.Now(); end > first && time.Since(began) < accountSearchTime; {
		from := end - min(window, end-first)
		if err := events.Within(from, end-1).Each(ctx, func(e *streams.StoredEvent) error {
			accounts[strings.Clone(e.Account)] = struct{}{}
			return nil
		}); err != nil {
			return nil, false, err
		}
		end = from
	}
	return slices.Sorted(maps.Keys(accounts)), end <= first, nil
}

func (s *Service) historyOf(ctx context.Context, o pipeline.Object) (*api.History, error) {
	keys := []pipeline.Digest{o.Key()}
	stored, err := s.Store.History().Find(ctx, streams.Search{Objects: keys, Mentions: o.SourceID})
	if err != nil {
		return nil, err
	}
	retained := api.Newest[found]{Most: maxHistory}
	if err := stored.Each(ctx, func(e *streams.StoredEvent) error {
		retained.Add(foundOf(e))
		return nil
	}); err != nil {
		return nil, err
	}
	known, err := s.outcomesOf(ctx, streams.NoteSearch{
		Objects: keys, Mentions: []string{o.SourceID},
		SyncState: func(state *pipeline.SyncState) bool { return state.Object == o },
	})
	if err != nil {
		return nil, err
	}
	history := &api.History{
		Object: o, Earlier: retained.Dropped, SyncStates: known.lastSyncStates(), Events: []api.Event{},
	}

	events := retained.Values()
	oldest, _ := stored.Bounds()
	for _, item := range slices.Backward(known.keptBefore(oldest)) {
		if len(events) == maxHistory {
			history.Earlier++
			continue
		}
		e, err := s.Store.History().KeptEvent(ctx, item.Sequence, item.Kept)
		if err == nil {
			events = slices.Insert(events, 0, foundOf(e))
		} else if !errors.Is(err, streams.ErrGone) {
			return nil, err
		}
	}
	for _, e := range events {
		history.Events = append(history.Events, known.tell(e))
	}
	history.Letters, err = s.lettersOf(ctx, o)
	return history, err
}

func (s *Service) lettersOf(ctx context.Context, o pipeline.Object) ([]api.Letter, error) {
	key, dead := o.Key(), api.Newest[api.Letter]{Most: api.DefaultLimit}
	err := s.Letters.Index.Each(ctx, math.MaxUint64, func(info streams.LetterInfo) error {
		if info.Key == key {
			dead.Add(letters.Brief(info))
		}
		return nil
	})
	return append([]api.Letter{}, dead.Values()...), err
}
