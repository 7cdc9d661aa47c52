package flow

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
)

// Carry returns what counts of one flow's progress in another, to which an edit
// of p has sent its work. A named step stays finished, as it would through an edit
// of one flow. The exception is a name that both flows still declare, for steps
// that do different things.
func Carry(p *pack.Pack, from, to string, earlier pipeline.Progress) pipeline.Progress {
	var others []string
	for _, step := range p.Flows[to].Steps {
		if step.Name != "" && slices.ContainsFunc(p.Flows[from].Steps, func(old pack.Step) bool {
			return old.Name == step.Name && !bytes.Equal(old.Action(), step.Action())
		}) {
			others = append(others, namedID(step))
		}
	}
	done, err := decodeProgress(earlier)
	if len(others) == 0 || err != nil { // the next run reports the error
		return earlier
	}
	maps.DeleteFunc(done, func(id string, _ result) bool {
		step, _, _ := strings.Cut(id, itemSeparator)
		return slices.Contains(others, step)
	})
	return done.encode()
}

// namedID finds a named step in the progress.
func namedID(step pack.Step) string { return step.Kind() + ":" + step.Name }
