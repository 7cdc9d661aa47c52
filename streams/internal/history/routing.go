package history

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/journal"
	"github.com/sluice/sluice/streams/internal/layout"
)

// A run that succeeds at its first try leaves no note, and the pack may have
// changed since. So a partition's holder notes where it sends each kind of
// event, but only when that differs from what it last noted.
const (
	routingVersion = 1
	// routingPrefix takes a partition.
	routingPrefix = layout.IndexPrefix + "routing-"
	// A holder notes everything anew after restateEvery, so that trimming old
	// notes costs little, and when it knows of more than maxKinds.
	restateEvery, maxKinds = 10 * time.Minute, 1000
)

// A Routing says which flows a partition's events of one kind were planned for,
// from a sequence on until the next Routing.
type Routing struct {
	Kind
	From  uint64   `json:"from"`
	Flows []string `json:"flows,omitempty"`
}

// A Kind is a namespace's events of one kind.
type Kind struct {
	Namespace string `json:"namespace"`
	EventKind string `json:"eventKind"`
}

type routingPage struct {
	Version  int       `json:"v"`
	Routings []Routing `json:"routings"`
}

// A RoutingWatch finds the Routings of one holder of a partition. The zero
// value is ready. It is for one goroutine.
type RoutingWatch struct {
	noted     map[Kind][]string
	restateAt time.Time
}

// Changes returns what must be noted of some events, which were planned as items.
func (w *RoutingWatch) Changes(events []pipeline.Event, items []*pipeline.WorkItem, now time.Time) (changes []Routing) {
	if now.After(w.restateAt) || len(w.noted) > maxKinds {
		w.noted, w.restateAt = map[Kind][]string{}, now.Add(restateEvery)
	}
	var flows []string
	for _, e := range events {
		var kind Kind
		flows = flows[:0]
		for len(items) > 0 && items[0].Sequence == e.Sequence {
			class := items[0].Class.Value()
			if class.Flow != "" {
				flows = append(flows, class.Flow)
			}
			kind, items = Kind{class.Namespace, class.EventKind}, items[1:]
		}
		if e.Arrival != e.Sequence {
			continue // a replay names its flow
		}
		if noted, known := w.noted[kind]; !known || !slices.Equal(noted, flows) {
			w.noted[kind] = slices.Clone(flows)
			changes = append(changes, Routing{Kind: kind, From: e.Sequence, Flows: w.noted[kind]})
		}
	}
	return changes
}

func (h *History) writeRoutings(ctx context.Context, partition int, routings []Routing) error {
	if len(routings) == 0 {
		return nil
	}
	data, err := json.Marshal(routingPage{routingVersion, routings})
	if err == nil {
		_, err = h.notes.Publish(ctx, &nats.Msg{Subject: layout.Subject(routingPrefix, partition), Data: data})
	}
	if err != nil {
		return fmt.Errorf("note the routes: %w", err)
	}
	return nil
}

// Planned knows which flows some of the history's events were planned for.
type Planned struct {
	layout     layout.Layout
	partitions map[int]plannedPartition
}

type plannedPartition struct {
	// through is the last event whose Routing is stored.
	through  uint64
	routings map[Kind][]Routing
}

// Planned reads the Routings of some objects' events, from a sequence on.
func (h *History) Planned(ctx context.Context, objects []pipeline.Digest, from uint64) (*Planned, error) {
	partitions := h.layout.PartitionsOf(objects...)
	read := make([]plannedPartition, len(partitions))
	err := jet.Overlap(len(partitions), func(i int) (err error) {
		read[i], err = h.readRoutings(ctx, partitions[i], from)
		return err
	})
	p := &Planned{layout: h.layout, partitions: map[int]plannedPartition{}}
	for i, partition := range partitions {
		p.partitions[partition] = read[i]
	}
	return p, err
}

func (h *History) readRoutings(ctx context.Context, partition int, from uint64) (p plannedPartition, err error) {
	// Routings are stored before their checkpoint, and so are read after it.
	p.through, err = journal.Of(h.client, partition).Cursor(ctx)
	if err != nil {
		return p, err
	}
	span, err := h.notesAfter(ctx, []string{layout.Subject(routingPrefix, partition)}, from, restateEvery)
	if err != nil {
		return p, err
	}
	p.routings = map[Kind][]Routing{}
	return p, span.ScanBodies(ctx, func(_ jet.Message, body []byte) error {
		var page routingPage
		if err := json.Unmarshal(body, &page); err != nil || page.Version != routingVersion {
			return nil //nolint:nilerr // a stranger's message must not block the others
		}
		for _, routing := range page.Routings {
			// A successor plans again what the last checkpoint did not cover.
			earlier := p.routings[routing.Kind]
			p.routings[routing.Kind] = append(earlier[:countBefore(earlier, routing.From)], routing)
		}
		return nil
	})
}

func countBefore(routings []Routing, sequence uint64) int {
	return sort.Search(len(routings), func(i int) bool { return routings[i].From >= sequence })
}

// Flows returns the flows that an event was planned for. There are none if it
// had no route, if it was not planned yet, or if nothing was noted of it.
func (p *Planned) Flows(e *StoredEvent) []string {
	if e.Replay != nil {
		if e.Replay.Alone && e.Replay.Flow != "" {
			return []string{e.Replay.Flow}
		}
		return nil
	}
	partition := p.partitions[p.layout.PartitionOf(e.Key())]
	routings := partition.routings[Kind{e.Namespace, e.EventKind}]
	n := countBefore(routings, e.Sequence+1)
	if n == 0 || e.Sequence > partition.through {
		return nil
	}
	return routings[n-1].Flows
}
