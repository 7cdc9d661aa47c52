package history

import (
	"context"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/layout"
)

// A Resubmission is what one dead letter or stored event arrives again as.
type Resubmission struct {
	// Origin makes it safe to repeat: the store drops a second of the same
	// origin, as it does a vendor's repeat.
	Origin string
	Events []pipeline.QueueEnvelope
}

// Resubmit stores events as new arrivals, in order.
func (h *History) Resubmit(ctx context.Context, all []Resubmission) error {
	var messages []*nats.Msg
	for _, r := range all {
		for i := range r.Events {
			e := &r.Events[i]
			data, err := pipeline.EncodeQueueEnvelope(nil, e)
			if err != nil {
				return err
			}
			messages = append(messages, &nats.Msg{
				Subject: layout.Subject(layout.EventPrefix, h.layout.PartitionOf(e.Key())),
				Header:  nats.Header{jetstream.MsgIDHeader: {pipeline.DigestOf(r.Origin, strconv.Itoa(i)).String()}},
				Data:    data,
			})
		}
	}
	return h.events.PublishAll(ctx, messages)
}

// Arrivals tells whether objects have had later events. The zero value is not
// usable; see [History.Arrivals].
type Arrivals struct {
	history    *History
	latest     map[uint64]uint64 // by fingerprint
	partitions []int
	next       uint64
	// The history is known from this sequence on.
	known uint64
}

// Arrivals follows objects, each from its given arrival on.
func (h *History) Arrivals(objects map[pipeline.Digest]uint64) *Arrivals {
	a := &Arrivals{history: h, latest: make(map[uint64]uint64, len(objects)), partitions: h.layout.PartitionsOf(slices.Collect(maps.Keys(objects))...), next: math.MaxUint64}
	for object, arrival := range objects {
		a.latest[fingerprint(object)], a.next = arrival, min(a.next, arrival+1)
	}
	return a
}

// CatchUp reads the events that it has not seen, and reports how far it is.
func (a *Arrivals) CatchUp(ctx context.Context, progress func(done, total int)) error {
	if len(a.latest) == 0 {
		return nil
	}
	stretch, err := a.history.Stretch(ctx, Search{Partitions: a.partitions})
	if err != nil {
		return err
	}
	stretch = stretch.Within(a.next, math.MaxUint64)
	_, through := stretch.Bounds()
	visit := func(e *StoredEvent) error {
		a.saw(fingerprint(e.Key()), e.Arrival())
		return nil
	}
	if !stretch.worthIndex() {
		err = stretch.Each(ctx, visit)
	}
	for i := 0; i < len(a.partitions) && stretch.worthIndex() && err == nil; i++ {
		progress(i, len(a.partitions))
		err = stretch.walkIndex(ctx, a.partitions[i], func(entries []IndexEntry) (bool, error) {
			for _, e := range entries {
				a.saw(e.fingerprint, e.arrival)
			}
			return true, nil
		}, visit)
	}
	if err != nil {
		return err
	}
	// The janitor may have trimmed some before they were read.
	events, err := a.history.events.Info(ctx)
	if err != nil {
		return err
	}
	if events.State.FirstSeq > a.next {
		a.known = events.State.FirstSeq
	}
	a.next = max(a.next, through+1)
	return nil
}

func (a *Arrivals) saw(object, arrival uint64) {
	if latest, followed := a.latest[object]; followed {
		a.latest[object] = max(latest, arrival)
	}
}

// Superseded reports whether a followed object has had an event after an
// arrival, or may have had one in history that is gone.
func (a *Arrivals) Superseded(object pipeline.Digest, arrival uint64) bool {
	latest, followed := a.latest[fingerprint(object)]
	return followed && (latest > arrival || a.known > arrival+1)
}
