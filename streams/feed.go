package streams

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/pipeline"
)

const maxClaim, maxClaimBytes = 512, 4 << 20

// A feed yields each of a partition's events once, in order. They come from its
// durable consumer, or by the [shortcut] for as long as that leaves no gap.
type feed struct {
	store   *Store
	lease   *Lease
	subject string
	// through says that no event up to it is still to come.
	through uint64

	follower *follower // nil on the shortcut, and after a break

	parcels    <-chan parcel
	leave      func()
	ahead      parcel // past a gap that the follower has yet to close
	onShortcut bool
}

func (s *Store) newFeed(lease *Lease, after uint64) *feed {
	f := &feed{store: s, lease: lease, subject: partitionSubject(eventPrefix, lease.Unit), through: after}
	f.parcels, f.leave = s.shortcut.join(f.subject)
	return f
}

func (f *feed) stop() {
	f.leave()
	f.unfollow()
}

func (f *feed) unfollow() {
	if f.follower != nil {
		f.follower.stop()
		f.follower = nil
	}
}

// next waits for some events, and returns the last one's delivery if it had one.
// A follower that it starts lasts as long as held. After an error, the feed can
// only be stopped.
func (f *feed) next(ctx, held context.Context) ([]pipeline.Event, *delivery, error) {
	if events := f.passed(ctx); len(events) > 0 {
		return events, nil, cmp.Or(context.Cause(held), f.lease.check())
	}
	f.onShortcut = false
	d, err := f.nextDelivery(ctx, held)
	if err != nil {
		return nil, nil, err
	}
	var events []pipeline.Event
	var last delivery
	for size, more := 0, true; more; {
		data, err := f.store.body(ctx, d.Headers(), d.Data())
		if errors.Is(err, errBlobLost) {
			data, err = lostEvent("", err)
		}
		if err != nil {
			return nil, nil, err
		}
		events, last = append(events, pipeline.Event{Sequence: d.sequence, Data: data}), d
		if size += len(data); len(events) == maxClaim || size > maxClaimBytes {
			break
		}
		d, more = f.follower.poll()
	}
	f.through = last.sequence
	return events, &last, nil
}

// passed returns the next events if the shortcut has them.
func (f *feed) passed(ctx context.Context) []pipeline.Event {
	for {
		p := f.nextParcel(ctx)
		switch {
		case p.through == 0:
			return nil
		case p.through <= f.through:
			// The follower was quicker, and would be with the next parcel too.
			f.onShortcut = true
			continue
		case p.from > f.through+1:
			f.ahead = p
			return nil
		}
		f.unfollow()
		events := slices.DeleteFunc(p.events, func(e pipeline.Event) bool { return e.Sequence <= f.through })
		if f.through, f.onShortcut = p.through, true; len(events) > 0 {
			return events
		}
	}
}

// nextParcel waits only on the shortcut, and not for long, since another
// process may have stored events.
func (f *feed) nextParcel(ctx context.Context) (p parcel) {
	switch {
	case f.ahead.through > 0:
		p, f.ahead = f.ahead, parcel{}
	case f.onShortcut:
		select {
		case p = <-f.parcels:
		case <-time.After(shortcutLull):
		case <-ctx.Done():
		}
	default:
		select {
		case p = <-f.parcels:
		default:
		}
	}
	return p
}

// nextDelivery follows the consumer, and anew whenever that breaks.
func (f *feed) nextDelivery(ctx, held context.Context) (delivery, error) {
	for {
		var d delivery
		err := f.lease.check()
		if err != nil {
			return d, err
		}
		if f.follower == nil {
			f.follower, err = f.store.follow(held, eventsStream, fmt.Sprint("partition-", f.lease.Unit), f.subject, f.through+1)
		}
		if err == nil {
			if d, err = f.follower.next(ctx); err == nil {
				return d, nil
			}
			f.unfollow()
		}
		if held.Err() != nil {
			return d, context.Cause(held)
		}
		if !concur.Sleep(ctx, retryPause) {
			return d, context.Cause(ctx)
		}
		f.store.log.Debug("following a partition anew", "partition", f.lease.Unit, "error", err)
	}
}
