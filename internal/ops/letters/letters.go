// Package letters finds and shows dead letters.
package letters

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

// A Service answers dlq.list and dlq.show.
type Service struct {
	Store *streams.Store
	Index *streams.Letters
}

// Register adds s's operations to table.
func (s *Service) Register(table *api.Table) {
	api.OpLetters.Handle(table, s.list)
	api.OpLetter.Handle(table, s.show)
}

// Select visits the letters that f selects, oldest first.
func (s *Service) Select(ctx context.Context, f api.LetterFilter, visit func(streams.LetterInfo) error) error {
	sequences, through := slices.Sorted(slices.Values(f.Sequences)), cmp.Or(f.Through, math.MaxUint64)
	if len(sequences) > 0 {
		through = min(through, slices.Max(sequences))
	}
	return s.Index.Each(ctx, through, func(info streams.LetterInfo) error {
		class := info.Class.Value()
		_, named := slices.BinarySearch(sequences, info.Sequence)
		if (named || len(sequences) == 0) && api.Selects(f.Flow, class.Flow) &&
			api.Selects(f.Reason, class.Reason) && api.Selects(f.Cause, class.Cause) &&
			f.Scope.Holds(info.Object(), class.EventKind) && f.Period.Holds(info.FailedAt()) {
			return visit(info)
		}
		return nil
	})
}

// Brief returns a letter as lists show it.
func Brief(info streams.LetterInfo) api.Letter {
	class := info.Class.Value()
	return api.Letter{
		Sequence: info.Sequence, Object: info.Object(), EventKind: class.EventKind, Flow: class.Flow,
		Reason: class.Reason, Error: info.Error.Value(), Cause: class.Cause, FailedAt: info.FailedAt(),
	}
}

func (s *Service) list(ctx context.Context, r api.LettersRequest) (*api.Letters, error) {
	list := &api.Letters{Letters: []api.Letter{}}
	page, causes := api.Newest[streams.LetterInfo]{Most: r.Size()}, map[string]*api.Cause{}
	if err := s.Select(ctx, r.LetterFilter, func(info streams.LetterInfo) error {
		class := info.Class.Value()
		cause := causes[class.Cause]
		if cause == nil {
			cause = &api.Cause{
				ID: class.Cause, Namespace: class.Namespace, Flow: class.Flow, Reason: class.Reason,
				First: info.FailedAt(),
			}
			causes[class.Cause] = cause
		}
		cause.Count++
		cause.Error, cause.Last = info.Error.Value(), info.FailedAt()
		list.Total++
		if r.Before == 0 || info.Sequence < r.Before {
			page.Add(info)
		}
		return nil
	}); err != nil {
		return nil, err
	}
	for _, info := range slices.Backward(page.Values()) {
		list.Letters = append(list.Letters, Brief(info))
	}
	if page.Dropped > 0 {
		list.Next = list.Letters[len(list.Letters)-1].Sequence
	}
	for _, cause := range causes {
		list.Causes = append(list.Causes, *cause)
	}
	slices.SortFunc(list.Causes, func(a, b api.Cause) int {
		return cmp.Or(b.Count-a.Count, strings.Compare(a.ID, b.ID))
	})
	list.Causes, list.MoreCauses = api.Head(list.Causes, api.MaxRows)
	return list, nil
}

func (s *Service) show(ctx context.Context, r api.ShowRequest) (*api.LetterDetail, error) {
	letter, err := s.Store.DLQ().Letter(ctx, r.Sequence)
	if errors.Is(err, streams.ErrGone) {
		return nil, api.NotFound("there is no dead letter %d", r.Sequence)
	}
	if err != nil {
		return nil, err
	}
	whole, err := pipeline.EncodeDeadLetter(letter)
	detail := &api.LetterDetail{Sequence: r.Sequence, Letter: letter, Clipped: len(whole) > api.MaxShown}
	if detail.Clipped {
		letter.Envelope.Payload, letter.Coalesced, letter.Progress = api.Clip(letter.Envelope.Payload), nil, nil
	}
	return detail, err
}
