package repeats

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

// Open rebuilds the index from its pages, which may take room bytes, and from
// the events after them. now is as for [Index.Maintain]. The caller must Close it.
func Open(ctx context.Context, client *jet.Client, room int64, now time.Time) (*Index, error) {
	x := &Index{
		pages: client.Stream(layout.Repeats), events: client.Stream(layout.Events), room: room,
		unsaved: map[string][]byte{}, savedAt: time.Now(),
	}
	err := ForgetLost(ctx, client)
	if err == nil {
		err = x.load(ctx, now)
	}
	if err == nil {
		err = x.CatchUp(ctx, now)
	}
	if err != nil {
		x.Close()
		return nil, fmt.Errorf("open the index of repeats: %w", err)
	}
	return x, nil
}

func (x *Index) load(ctx context.Context, now time.Time) error {
	pages, err := x.pages.Info(ctx)
	if err != nil {
		return err
	}
	err = x.pages.Range(ctx, pages.State.FirstSeq, pages.State.LastSeq, func(m jet.Message) error {
		p, err := decodePage(m.Data)
		if errors.Is(err, errDamagedPage) {
			return x.pages.Remove(ctx, m.Sequence)
		}
		if err != nil {
			return err
		}
		for f := range p.all() {
			x.known.add(f)
		}
		x.salt, x.covered = p.salt, p.covered
		x.catalog.add(namespaceOf(m.Subject), storedPage{m.Sequence, m.Stored, p.size()})
		return nil
	})
	if err != nil {
		return err
	}
	x.useSalt(x.salt)
	x.through, x.catalog.last = x.covered, pages.State.LastSeq
	if x.catalog.size == 0 {
		return x.begin(ctx, now)
	}
	return nil
}

// begin saves the first page, which makes the janitor wait for the next. The
// events that are there already, within the window, go into those.
func (x *Index) begin(ctx context.Context, now time.Time) error {
	events, err := x.events.Info(ctx)
	if err != nil {
		return err
	}
	first, err := x.events.SequenceAt(ctx, events.State, now.Add(-Window))
	if err != nil {
		return err
	}
	x.through = first - 1
	return x.save(ctx)
}

// CatchUp reads the events that have been stored after [Index.Through].
func (x *Index) CatchUp(ctx context.Context, now time.Time) error {
	events, err := x.events.Info(ctx)
	if err != nil {
		return err
	}
	last := events.State.LastSeq
	if last < x.through {
		return fmt.Errorf("%s has gone back from event %d to %d", layout.Events, x.through, last)
	}
	err = x.events.Range(ctx, x.through+1, last, func(m jet.Message) error {
		e, err := readEvent(ctx, x.events, m)
		if err != nil {
			return err
		}
		// A replay brings an id a second time, and so does a save that was cut short.
		var id pipeline.Digest
		if id.UnmarshalText([]byte(e.id)) == nil && !x.Has(id) {
			x.Add(e.namespace, id, e.size)
		}
		x.through = m.Sequence
		if !x.mustSave() {
			return nil
		}
		return x.Maintain(ctx, now, 0)
	})
	x.through = last
	return err
}

// Removable returns a sequence before which events may be removed without
// taking their ids along.
func Removable(ctx context.Context, client *jet.Client) (uint64, error) {
	_, p, err := lastPage(ctx, client)
	switch {
	case errors.Is(err, jet.ErrGone):
		return math.MaxUint64, nil // a reader saves a page before it stores an event
	case errors.Is(err, errDamagedPage):
		return 0, nil // until the next save
	}
	return p.covered + 1, err
}

// ForgetLost removes the pages that are ahead of the events, as in a copy of a
// running server's files. A lost event must run when it is sent again. Whoever
// moves the events' next sequence forward must call it first.
func ForgetLost(ctx context.Context, client *jet.Client) error {
	for {
		sequence, p, err := lastPage(ctx, client)
		if errors.Is(err, jet.ErrGone) {
			return nil
		}
		damaged := errors.Is(err, errDamagedPage)
		if err != nil && !damaged {
			return err
		}
		// A page is written after its events, so it must be read before them.
		events, err := client.Stream(layout.Events).Info(ctx)
		if err != nil || !damaged && p.newest <= events.State.LastSeq {
			return err
		}
		if err := client.Stream(layout.Repeats).Remove(ctx, sequence); err != nil {
			return err
		}
	}
}

func lastPage(ctx context.Context, client *jet.Client) (sequence uint64, _ page, _ error) {
	m, err := client.Stream(layout.Repeats).Last(ctx, layout.RepeatsPrefix+"*")
	if err != nil {
		return 0, page{}, fmt.Errorf("read %s: %w", layout.Repeats, err)
	}
	p, err := decodePage(m.Data)
	return m.Sequence, p, err
}
