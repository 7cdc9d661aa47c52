package partition

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"unique"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/history"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/storetest"
)

func TestIndexFindsWhatAScanFinds(t *testing.T) {
	t.Parallel()
	s, ctx, random := storetest.New(t, layout.Layout{Partitions: 1}), t.Context(), rand.New(rand.NewPCG(3, 4))
	envelope := func(id string) pipeline.QueueEnvelope {
		return pipeline.QueueEnvelope{
			ID:         id,
			Namespace:  "crm",
			ObjectKind: "contact",
			SourceID:   id,
			Payload:    []byte("1"),
		}
	}
	past := history.New(s.Client, s.Layout)
	want, stored := map[string][]uint64{}, uint64(0)
	// Holders that release, and holders that die and leave a gap.
	for round, size := range []int{3000, 500, 4500, 100, 2500, 300} {
		var events []history.Resubmission
		for range size {
			id := fmt.Sprint(random.IntN(1000))
			if random.IntN(10) == 0 {
				id = "hot"
			}
			stored++
			events = append(
				events,
				history.Resubmission{Origin: pipeline.DigestOf(fmt.Sprint(stored)), Event: envelope(id)},
			)
			want[id] = append(want[id], stored)
		}
		if err := past.Resubmit(ctx, "job", events); err != nil {
			t.Fatal(err)
		}
		p := hold(t, s)
		for claimed := 0; claimed < size; {
			items := must(
				p.Claim(ctx, func(_ context.Context, events []pipeline.Event) (items []*pipeline.WorkItem, _ error) {
					for i, e := range events {
						events[i].Object, events[i].Arrival = new(
							must(pipeline.DecodeQueueEnvelope(e.Data)),
						).Key(), e.Sequence
						items = append(
							items,
							&pipeline.WorkItem{Sequence: e.Sequence, Class: unique.Make(pipeline.Class{})},
						)
					}
					return items, nil
				}),
			)
			p.Complete(items, nil)
			claimed += len(items)
		}
		// A checkpoint's page is written after it, and so before the next.
		finish := func(ctx context.Context) error { return errors.Join(p.Flush(ctx), p.Flush(ctx)) }
		if round%3 == 0 {
			finish = p.Release
		}
		if err := finish(ctx); err != nil {
			t.Fatal(err)
		}
		p.Close()
	}
	if pages := s.Info(layout.Notes).State.Msgs; pages < 3 || stored <= 10_000 {
		t.Fatalf("%d pages for %d events: the index would go unused", pages, stored)
	}

	var objects []pipeline.Digest
	for id := range want {
		objects = append(objects, new(envelope(id)).Key())
	}
	found := map[string][]uint64{}
	if err := must(past.Find(ctx, history.Search{Objects: objects})).Each(ctx, func(e *history.StoredEvent) error {
		found[e.ID] = append(found[e.ID], e.Sequence)
		return nil
	}); err != nil || !maps.EqualFunc(found, want, slices.Equal) {
		t.Errorf("a search for all objects found %d of %d, or other events: %v", len(found), len(want), err)
	}
	for _, id := range []string{"hot", "1", "2", "3", "none"} {
		var got []uint64
		search := history.Search{Objects: []pipeline.Digest{new(envelope(id)).Key()}}
		err := must(past.Find(ctx, search)).Each(ctx, func(e *history.StoredEvent) error {
			got = append(got, e.Sequence)
			return nil
		})
		if err != nil || !slices.Equal(got, want[id]) {
			t.Errorf("%s: got %v, %v; want %v", id, got, err, want[id])
		}
	}
}
