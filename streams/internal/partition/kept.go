package partition

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/streams/internal/events"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

// One round's work is bounded, so that checkpoints keep their pace.
const (
	maxCopies, maxCopyBytes = 2000, 16 << 20
	maxDeletes              = 100
)

// originalHeader has the sequence of the event that a message is a copy of.
// Copies that release 0.1.0 made lack it.
const originalHeader = "Sluice-Event"

var errOtherCopy = fmt.Errorf("%w: its sequence is now another event's", jet.ErrGone)

// loadCopy returns the copy of an event from the kept stream.
func loadCopy(ctx context.Context, stream jet.Stream, kept, event uint64) ([]byte, error) {
	data, header, err := stream.LoadWithHeader(ctx, kept)
	if original := header.Get(originalHeader); original != "" && original != strconv.FormatUint(event, 10) {
		return nil, errOtherCopy
	}
	return data, err
}

// A copier moves a partition's unfinished events out of the janitor's way, to
// the kept stream. An event's WorkItems share one copy.
type copier struct {
	// floor is the partition's answer to the directives of epoch.
	floor uint64
	epoch string
	// Copies that can go unless a WorkItem has them: these, and any before orphansBefore.
	unwanted      []uint64
	orphansBefore uint64
}

// copyBefore copies the unfinished events before cut, oldest first. It returns
// the floor that holds after the next checkpoint.
func (c *copier) copyBefore(ctx context.Context, p *Partition, cut uint64) (floor uint64, err error) {
	namespaces := map[uint64]string{} // by event
	p.mu.Lock()
	cursor := p.cursor
	for item, e := range p.live {
		if e.kept == 0 && item.Sequence < cut {
			namespaces[item.Sequence] = item.Class.Value().Namespace
		}
	}
	p.mu.Unlock()

	floor = cut
	if cursor+1 < cut {
		unclaimed, err := p.parts.events().Next(ctx, p.subject(layout.EventPrefix), cursor+1)
		if err == nil {
			floor = min(floor, unclaimed.Sequence)
		} else if !errors.Is(err, jet.ErrGone) {
			return 0, err
		}
	}
	var originals []uint64
	var copies []*nats.Msg
	size := 0
	for _, sequence := range slices.Sorted(maps.Keys(namespaces)) {
		if len(copies) == maxCopies || size > maxCopyBytes {
			floor = min(floor, sequence)
			break
		}
		data, err := p.parts.events().Load(ctx, sequence)
		if errors.Is(err, jet.ErrBlobLost) {
			data, err = events.StandIn(namespaces[sequence], err)
		}
		if errors.Is(err, jet.ErrGone) {
			continue
		} else if err != nil {
			return 0, err
		}
		header := nats.Header{originalHeader: {strconv.FormatUint(sequence, 10)}}
		copies = append(copies, &nats.Msg{Subject: p.subject(layout.KeptPrefix), Header: header, Data: data})
		originals, size = append(originals, sequence), size+len(data)
	}
	if err := c.store(ctx, p, originals, copies); err != nil {
		return 0, fmt.Errorf("copy waiting events out of old history: %w", err)
	}
	return floor, nil
}

// store writes the copies of originals, and gives them to the WorkItems.
func (c *copier) store(ctx context.Context, p *Partition, originals []uint64, copies []*nats.Msg) error {
	stored := map[uint64]uint64{} // by event
	defer c.assign(p, stored)
	for batch := range p.parts.kept().Batches(copies) {
		last, err := p.parts.kept().PublishWhole(ctx, batch)
		if err != nil {
			return err
		}
		for kept := last + 1 - uint64(len(batch)); kept <= last; kept++ {
			stored[originals[len(stored)]] = kept
		}
	}
	return nil
}

// assign looks at all WorkItems again, since some have ended meanwhile and
// others have been added for the same events.
func (c *copier) assign(p *Partition, stored map[uint64]uint64) {
	if len(stored) == 0 {
		return
	}
	unused := maps.Clone(stored)
	p.mu.Lock()
	defer p.mu.Unlock()
	for item, e := range p.live {
		if kept := stored[item.Sequence]; kept != 0 && e.kept == 0 {
			p.change(item, func(e *entry) { e.kept = kept })
			delete(unused, item.Sequence)
		}
	}
	c.unwanted = slices.AppendSeq(c.unwanted, maps.Values(unused))
}

// dropUnwanted removes the copies of finished events: those before the oldest
// one that is needed in one purge, and the others one by one.
func (c *copier) dropUnwanted(ctx context.Context, p *Partition) error {
	if len(c.unwanted) == 0 && c.orphansBefore == 0 {
		return nil
	}
	slices.Sort(c.unwanted)
	// Later copies than it knows of may be a successor's.
	before := c.orphansBefore
	if n := len(c.unwanted); n > 0 {
		before = max(before, c.unwanted[n-1]+1)
	}
	needed := neededCopies(p)
	if len(needed) > 0 {
		before = min(before, needed[0])
	}
	if err := p.parts.kept().Purge(ctx, p.subject(layout.KeptPrefix), before); err != nil {
		return err
	}
	// One that is still needed comes up again when its last WorkItem ends.
	c.orphansBefore = 0
	c.unwanted = slices.DeleteFunc(slices.Compact(c.unwanted), func(kept uint64) bool {
		_, isNeeded := slices.BinarySearch(needed, kept)
		return isNeeded || kept < before
	})
	for range min(len(c.unwanted), maxDeletes) {
		last := len(c.unwanted) - 1 // the least likely to fall to a purge
		if err := p.parts.kept().Remove(ctx, c.unwanted[last]); err != nil {
			return err
		}
		c.unwanted = c.unwanted[:last]
	}
	return nil
}

// neededCopies returns, in order, the copies that the stored journal may refer to.
func neededCopies(p *Partition) (needed []uint64) {
	p.mu.Lock()
	for _, e := range p.live {
		if e.kept != 0 {
			needed = append(needed, e.kept)
		}
	}
	for _, f := range p.pending.finished {
		if f.kept != 0 {
			needed = append(needed, f.kept)
		}
	}
	p.mu.Unlock()
	slices.Sort(needed)
	return needed
}
