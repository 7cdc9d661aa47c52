package flow

import (
	"errors"
	"maps"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/pack/formula"
	"github.com/sluice/sluice/pipeline"
)

const (
	progressVersion = 1
	// itemSeparator comes between a step's id and that of an item of its loop.
	itemSeparator = "/"
)

// progress holds, by id, the steps and loop items that are finished or were
// skipped. Each has a list of its result, which is empty if no step used it:
//
//	{"v": 1, "done": {"http:chat": [], "http:invoice": [{"status": 200}]}}
type progress formula.Vars

func decodeProgress(data pipeline.Progress) (progress, error) {
	if len(data) == 0 {
		return nil, nil
	}
	if !gjson.ValidBytes(data) {
		return nil, errors.New("the run's progress is not JSON")
	}
	stored := formula.JSON(data)
	if stored.Get("done").Kind() != formula.KindMap && stored.Get("v").IsNull() {
		return nil, nil // the note of an external flow that has since been given steps
	}
	version, _ := strconv.Atoi(stored.Get("v").String())
	if err := pipeline.CheckVersion("the run's progress", version, progressVersion); err != nil {
		return nil, err
	}
	return maps.Collect(stored.Get("done").Entries()), nil
}

func (p progress) encode() pipeline.Progress {
	if len(p) == 0 {
		return nil
	}
	return formula.Map(formula.Vars{"v": formula.Int(progressVersion), "done": formula.Map(formula.Vars(p))}).AppendJSON(nil)
}

// result reports whether s, or an item of it, is finished. One whose result
// was not kept counts as unfinished if an edit has since come to need it.
func (p progress) result(s *step, id string) (formula.Value, bool) {
	kept, ok := p[id]
	for result := range kept.Items() {
		return result, true
	}
	return formula.Value{}, ok && !s.feeds
}

func (p *progress) finish(s *step, id string, result formula.Value) {
	if *p == nil {
		*p = progress{}
	}
	if s.feeds {
		(*p)[id] = formula.List(result)
	} else {
		(*p)[id] = formula.List()
	}
}

// finishStep notes a whole step, in place of its items.
func (p *progress) finishStep(s *step, result formula.Value) {
	if s.pure {
		return
	}
	maps.DeleteFunc(*p, func(id string, _ formula.Value) bool { return strings.HasPrefix(id, s.id+itemSeparator) })
	p.finish(s, s.id, result)
}
