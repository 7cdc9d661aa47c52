package replay

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/job"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

// A discardCursor is the last letter that a discard has counted. It is saved
// before the letter is removed, so the count is true after a crash too.
type discardCursor struct {
	Counted uint64 `json:"counted,omitempty"`
}

func (s *Service) discard(ctx context.Context, r api.DiscardRequest, j *job.Run[discardCursor]) error {
	each := func(visit func(streams.LetterInfo) error) error { return s.Letters.Select(ctx, r.LetterFilter, visit) }
	if r.Superseded {
		infos, err := s.supersededLetters(ctx, r.LetterFilter, j)
		if err != nil {
			return err
		}
		each = func(visit func(streams.LetterInfo) error) (err error) {
			for i := 0; i < len(infos) && err == nil; i++ {
				err = visit(infos[i])
			}
			return err
		}
	}
	report, left := &j.Report, 0
	if err := each(func(info streams.LetterInfo) error {
		if info.Sequence > j.Cursor.Counted {
			left++
		}
		return nil
	}); err != nil {
		return err
	}
	report.Step, report.Total = "discarding", report.Discarded+left
	if r.DryRun {
		report.Discarded, report.Total = left, left
		report.Bounds = &api.Bounds{Period: r.Period, Through: r.Through, AtMost: left}
		return nil
	}
	if err := checkCount(report.Total, r.AtMost); err != nil {
		return err
	}
	var batch []streams.LetterInfo
	if err := each(func(info streams.LetterInfo) (err error) {
		if len(batch) == batchSize {
			err = s.discardBatch(ctx, batch, j)
			batch = batch[:0]
		}
		batch = append(batch, info)
		return err
	}); err != nil {
		return err
	}
	return s.discardBatch(ctx, batch, j)
}

func (s *Service) discardBatch(ctx context.Context, batch []streams.LetterInfo, j *job.Run[discardCursor]) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	for _, info := range batch {
		if info.Sequence > j.Cursor.Counted {
			j.Cursor.Counted = info.Sequence
			j.Report.Discarded++
		}
	}
	j.Report.Progress = j.Report.Discarded
	ctx = context.WithoutCancel(ctx) // what is counted is removed
	if err := j.Save(ctx); err != nil {
		return err
	}
	return s.Letters.Index.Close(ctx, batch, pipeline.Discarded)
}

// supersededLetters returns, in order, the letters that a replay would leave
// because they are known to be superseded.
func (s *Service) supersededLetters(
	ctx context.Context, f api.LetterFilter, j *job.Run[discardCursor],
) ([]streams.LetterInfo, error) {
	from, err := s.selectLetters(ctx, f, "")
	if err != nil {
		return nil, err
	}
	p, err := s.plan(ctx, from, j.Report.ID, j.Show)
	if err != nil {
		return nil, err
	}
	var sequences []uint64
	for i := range p.items {
		if d := p.decide(&p.items[i]); d.held == superseded && len(d.send) == 0 {
			sequences = append(sequences, p.items[i].sequence)
		}
	}
	slices.Sort(sequences)
	return from.infos(sequences), nil
}
