package control

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

// selectLetters visits the letters that f selects, oldest first, as
// [streams.Letters.All] does.
func (s *Service) selectLetters(ctx context.Context, f LetterFilter, visit func(*streams.LetterInfo)) error {
	if err := s.letters.Refresh(ctx); err != nil {
		return err
	}
	slices.Sort(f.Sequences)
	for info := range s.letters.All {
		class := info.Class.Value()
		if _, named := slices.BinarySearch(f.Sequences, info.Sequence); (named || f.Sequences == nil) &&
			selects(f.Flow, class.Flow) && selects(f.Reason, class.Reason) && selects(f.Cause, class.Cause) &&
			f.Scope.holds(info.Object(), class.EventKind) && f.Period.holds(info.FailedAt()) {
			visit(info)
		}
	}
	return nil
}

func letterOf(info *streams.LetterInfo) Letter {
	class := info.Class.Value()
	return Letter{
		Sequence: info.Sequence, Object: info.Object(), EventKind: class.EventKind, Flow: class.Flow,
		Reason: class.Reason, Error: info.Error.Value(), Cause: class.Cause, FailedAt: info.FailedAt(),
	}
}

// newest keeps the last of the values that are added to it.
type newest[T any] struct {
	most, dropped int
	ring          []T
}

func (n *newest[T]) add(value T) {
	if len(n.ring) < n.most {
		n.ring = append(n.ring, value)
		return
	}
	n.ring[n.dropped%n.most] = value
	n.dropped++
}

// values returns them in the order in which they were added.
func (n *newest[T]) values() []T {
	oldest := n.dropped % n.most
	return slices.Concat(n.ring[oldest:], n.ring[:oldest])
}

func (s *Service) listLetters(ctx context.Context, r LettersRequest) (*Letters, error) {
	list, page, causes := &Letters{Letters: []Letter{}}, newest[streams.LetterInfo]{most: r.limit()}, map[string]*Cause{}
	if err := s.selectLetters(ctx, r.LetterFilter, func(info *streams.LetterInfo) {
		class := info.Class.Value()
		cause := causes[class.Cause]
		if cause == nil {
			cause = &Cause{ID: class.Cause, Namespace: class.Namespace, Flow: class.Flow, Reason: class.Reason, First: info.FailedAt()}
			causes[class.Cause] = cause
		}
		cause.Count, cause.Error, cause.Last = cause.Count+1, info.Error.Value(), info.FailedAt()
		if list.Total++; r.Before == 0 || info.Sequence < r.Before {
			page.add(*info)
		}
	}); err != nil {
		return nil, err
	}
	for _, info := range slices.Backward(page.values()) {
		if list.Letters = append(list.Letters, letterOf(&info)); page.dropped > 0 {
			list.Next = info.Sequence
		}
	}
	for cause := range maps.Values(causes) {
		list.Causes = append(list.Causes, *cause)
	}
	slices.SortFunc(list.Causes, func(a, b Cause) int { return cmp.Or(b.Count-a.Count, strings.Compare(a.ID, b.ID)) })
	list.Causes, list.MoreCauses = head(list.Causes, maxRows)
	return list, nil
}

// maxShown is the most of an event or a letter that a reply carries whole.
const maxShown = 900 << 10

// clip returns the start of a large payload as a JSON string.
func clip(payload []byte) []byte {
	const most = 64 << 10
	return gjson.AppendJSONString(nil, strings.ToValidUTF8(string(payload[:min(len(payload), most)]), ""))
}

func (s *Service) showLetter(ctx context.Context, r ShowRequest) (*LetterDetail, error) {
	letter, err := s.Store.Letter(ctx, r.Sequence)
	if errors.Is(err, streams.ErrGone) {
		return nil, notFound("there is no dead letter %d", r.Sequence)
	} else if err != nil {
		return nil, err
	}
	whole, err := pipeline.EncodeDeadLetter(letter)
	detail := &LetterDetail{Sequence: r.Sequence, Letter: letter, Clipped: len(whole) > maxShown}
	if detail.Clipped {
		letter.Envelope.Payload, letter.Coalesced, letter.Progress = clip(letter.Envelope.Payload), nil, nil
	}
	return detail, err
}

// busyLetters are those that this dispatcher's jobs are at work on, so that no
// two count the same one. The zero value is ready.
type busyLetters struct {
	mu        sync.Mutex
	sequences map[uint64]struct{}
}

// take returns the letters that were free, and a function that frees them again.
func (b *busyLetters) take(infos []streams.LetterInfo) (taken []streams.LetterInfo, free func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.sequences) == 0 {
		b.sequences = make(map[uint64]struct{}, len(infos))
	}
	taken = slices.DeleteFunc(infos, func(info streams.LetterInfo) bool {
		_, busy := b.sequences[info.Sequence]
		b.sequences[info.Sequence] = struct{}{}
		return busy
	})
	return taken, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, info := range taken {
			delete(b.sequences, info.Sequence)
		}
	}
}

// letterJob runs work on the letters that r selects and no other job has.
func (s *Service) letterJob(operation string, r DiscardRequest, work func(context.Context, *job, []streams.LetterInfo) error) (*Job, error) {
	return s.startJob(operation, r.DryRun, func(ctx context.Context, j *job) error {
		var infos []streams.LetterInfo
		if err := s.selectLetters(ctx, r.LetterFilter, func(info *streams.LetterInfo) { infos = append(infos, *info) }); err != nil {
			return err
		}
		if len(infos) == 0 && r.Namespace != "" {
			// A mistyped namespace must not pass for one that has no letters.
			if _, err := s.installed(ctx, r.Namespace); err != nil {
				return err
			}
		}
		if selected := len(infos); !r.DryRun {
			var free func()
			infos, free = s.busy.take(infos)
			defer free()
			j.update(func(state *Job) { state.Skipped = selected - len(infos) })
		}
		return work(ctx, j, infos)
	})
}

func (s *Service) discardLetters(_ context.Context, r DiscardRequest) (*Job, error) {
	return s.letterJob(opDiscard, r, func(ctx context.Context, j *job, infos []streams.LetterInfo) error {
		j.step("discarding", 0, len(infos))
		for batch := range slices.Chunk(infos, batchSize) {
			if !r.DryRun {
				if err := s.letters.Close(ctx, batch, pipeline.Discarded); err != nil {
					return err
				}
			}
			j.update(func(state *Job) { state.Discarded += len(batch); state.Progress += len(batch) })
		}
		return nil
	})
}
