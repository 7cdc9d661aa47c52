package letters

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

// Close notes in their objects' history how some letters ended, and removes them.
func (x *Index) Close(ctx context.Context, infos []Info, outcome pipeline.Outcome) error {
	if len(infos) == 0 {
		return nil
	}
	notes, now := make([]*pipeline.Note, 0, len(infos)), time.Now()
	for _, info := range infos {
		if class := info.Class.Value(); info.Arrival != 0 {
			notes = append(notes, &pipeline.Note{
				Sequences: []uint64{info.event}, Object: info.Key,
				Namespace: class.Namespace, Flow: class.Flow, Branch: class.Branch,
				Outcome: outcome, Detail: "was dead: " + string(class.Reason), At: now,
			})
		}
	}
	if err := x.queue.notes.AddNotes(ctx, notes); err != nil {
		return err
	}
	return x.remove(ctx, infos)
}

// remove purges the letters before a namespace's first one that stays. The
// others go one by one, which costs a flush each.
func (x *Index) remove(ctx context.Context, infos []Info) error {
	before, err := x.firstToStay(ctx, infos)
	if err != nil {
		return err
	}
	var single []uint64
	purged := map[string]bool{}
	for _, info := range infos {
		namespace := info.Class.Value().Namespace
		switch {
		case info.Sequence >= before[namespace], !pack.ValidNamespace(namespace): // a stranger's may be a wildcard
			single = append(single, info.Sequence)
		case !purged[namespace]:
			if err := x.queue.stream.Purge(ctx, layout.DLQPrefix+namespace, before[namespace]); err != nil {
				return err
			}
			purged[namespace] = true
		}
	}
	return jet.Overlap(len(single), func(i int) error { return x.queue.stream.Remove(ctx, single[i]) })
}

// firstToStay returns, for each namespace of leaving, a sequence before which
// it has no other letter.
func (x *Index) firstToStay(ctx context.Context, leaving []Info) (map[string]uint64, error) {
	var last uint64
	leaves, open := map[uint64]bool{}, map[string]bool{}
	for _, info := range leaving {
		last, leaves[info.Sequence], open[info.Class.Value().Namespace] = max(last, info.Sequence), true, true
	}
	first := map[string]uint64{}
	for namespace := range open {
		first[namespace] = last + 1
	}
	errAllFound := errors.New("all found")
	err := x.Each(ctx, last, func(info Info) error {
		if namespace := info.Class.Value().Namespace; open[namespace] && !leaves[info.Sequence] {
			first[namespace] = info.Sequence
			delete(open, namespace)
		}
		if len(open) == 0 {
			return errAllFound
		}
		return nil
	})
	if errors.Is(err, errAllFound) {
		err = nil
	}
	return first, err
}
