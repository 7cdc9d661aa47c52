package replay

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/job"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

func (s *Service) replayLetters(ctx context.Context, r api.ReplayLettersRequest, j *job.Run[cursor]) error {
	from, err := s.selectLetters(ctx, r.LetterFilter, r.To)
	if err != nil {
		return err
	}
	p, err := s.plan(ctx, from, j.Report.ID, j.Show)
	if err != nil {
		return err
	}
	bounds := api.Bounds{Period: r.Period, Through: r.Through}
	return s.carryOut(ctx, p, r.ReplayOptions, r.Action, bounds, j)
}

// deadLetters is the source of a replay of dead letters.
type deadLetters struct {
	queue *streams.DLQ
	index *streams.Letters
	packs Packs
	// to is the flow that an operator has chosen for them, if any.
	to string
	// selected is in order.
	selected []streams.LetterInfo
}

func (s *Service) selectLetters(ctx context.Context, f api.LetterFilter, to string) (*deadLetters, error) {
	d := &deadLetters{queue: s.Store.DLQ(), index: s.Letters.Index, packs: s.Packs, to: to}
	flows := map[string]int{}
	err := s.Letters.Select(ctx, f, func(info streams.LetterInfo) error {
		d.selected = append(d.selected, info)
		flows[info.Class.Value().Flow]++
		return checkSize(len(d.selected))
	})
	if err == nil && to != "" && len(flows) > 1 {
		err = pipeline.GiveUp(fmt.Errorf("the letters are of several flows: %s; say with --flow whose go to %s",
			listFlows(flows), to))
	}
	return d, err
}

func (d *deadLetters) each(ctx context.Context, visit func(*entry) error) error {
	for infos := d.selected; len(infos) > 0; {
		loaded, err := d.queue.Load(ctx, infos)
		if err != nil {
			return err
		}
		for i, letter := range loaded {
			if err := visit(d.entryOf(infos[i], letter)); err != nil {
				return err
			}
		}
		infos = infos[len(loaded):]
	}
	return nil
}

func (d *deadLetters) load(ctx context.Context, sequences []uint64) (entries []*entry, _ error) {
	for infos := d.infos(sequences); len(infos) > 0; {
		loaded, err := d.queue.Load(ctx, infos)
		if err != nil {
			return nil, err
		}
		for i, letter := range loaded {
			entries = append(entries, d.entryOf(infos[i], letter))
		}
		infos = infos[len(loaded):]
	}
	return entries, nil
}

// entryOf gives no runs for a letter that is gone, or that Sluice did not write.
func (d *deadLetters) entryOf(info streams.LetterInfo, letter *pipeline.DeadLetter) *entry {
	e := &entry{sequence: info.Sequence, arrival: info.Arrival, size: int(info.Size), indivisible: true}
	if letter == nil || info.Arrival == 0 {
		return e
	}
	replayed := letter.Replay()
	if d.to != "" {
		replayed = letter.ReplayTo(d.to)
	}
	e.runs = runsOf(d.packs, info.Origin(), replayed)
	for i := range e.runs {
		e.runs[i].formerFlow = letter.Flow
	}
	return e
}

// admits takes all, since it may be these letters that have filled the share.
func (*deadLetters) admits(run) bool { return true }

func (d *deadLetters) close(ctx context.Context, entries []*entry) error {
	sequences := make([]uint64, len(entries))
	for i, e := range entries {
		sequences[i] = e.sequence
	}
	return d.index.Close(ctx, d.infos(sequences), pipeline.Replayed)
}

func (d *deadLetters) infos(sequences []uint64) []streams.LetterInfo {
	infos := make([]streams.LetterInfo, len(sequences))
	for i, sequence := range sequences {
		at, _ := slices.BinarySearchFunc(d.selected, sequence, func(info streams.LetterInfo, sequence uint64) int {
			return cmp.Compare(info.Sequence, sequence)
		})
		infos[i] = d.selected[at]
	}
	return infos
}
