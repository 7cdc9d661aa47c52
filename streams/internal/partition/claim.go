package partition

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/loop"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/events"
	"github.com/sluice/sluice/streams/internal/history"
	"github.com/sluice/sluice/streams/internal/jet"
)

var (
	errMemorySpent    = errors.New("waiting work has filled the memory: raise --max-memory, or add a dispatcher")
	errEventsReplaced = errors.New("the events stream has lost events that were claimed")
)

// A claimer turns a partition's events into WorkItems. It belongs to the one
// goroutine that calls Claim.
type claimer struct {
	p        *Partition
	restored []*pipeline.WorkItem
	feed     *events.Feed // nil at first, and after an error
	routings history.RoutingWatch
	loop     *loop.Loop
}

// next outlasts any trouble while the lease holds, since giving the partition
// up would repeat the runs that are under way.
func (c *claimer) next(ctx context.Context, plan pipeline.Planner) ([]*pipeline.WorkItem, error) {
	if restored := c.restored; len(restored) > 0 {
		c.restored = nil
		return restored, nil
	}
	c.p.mu.Lock()
	c.p.handedOver, c.p.restoredHandedOver = c.p.cursor, true
	c.p.mu.Unlock()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.p.ctx, func() { cancel(context.Cause(c.p.ctx)) })()
	for failures := 0; ; {
		items, err := c.claim(ctx, plan)
		if err == nil {
			c.loop.Report(nil)
			if len(items) > 0 {
				return items, nil
			}
			failures = 0
			continue
		}
		c.unfollow()
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if errors.Is(err, pipeline.ErrLeaseLost) || errors.Is(err, errEventsReplaced) {
			return nil, err
		}
		if failures > 0 || !errors.Is(err, jet.ErrOutOfStep) {
			c.loop.Report(err)
		}
		failures++
		concur.Sleep(ctx, pauseAfter(failures))
	}
}

func pauseAfter(failures int) time.Duration {
	return min(time.Duration(failures)*jet.RetryPause, time.Second)
}

func (c *claimer) claim(ctx context.Context, plan pipeline.Planner) ([]*pipeline.WorkItem, error) {
	p := c.p
	if err := p.lease.Check(); err != nil {
		return nil, err
	}
	if p.parts.Memory.Spent() {
		return nil, errMemorySpent
	}
	if c.feed == nil {
		if err := c.follow(ctx); err != nil {
			return nil, err
		}
	}
	claimed, last, err := c.feed.Next(ctx)
	if err != nil || len(claimed) == 0 {
		return nil, err
	}
	items, err := plan(ctx, claimed)
	if err != nil {
		return nil, err
	}
	routings := c.routings.Changes(claimed, items, time.Now())

	p.mu.Lock()
	defer p.mu.Unlock()
	p.pending.notes.Routings = append(p.pending.notes.Routings, routings...)
	p.cursor, p.cursorStored, p.pending.delivered = last.Sequence, last.Stored, &last
	for _, item := range items {
		p.add(item, entry{changed: true})
	}
	p.pending.changed = append(p.pending.changed, items...)
	for i := range claimed {
		p.pending.index = append(p.pending.index, history.EntryOf(&claimed[i]))
	}
	// Acknowledge early, so that the server need not wait for it.
	if len(p.pending.index) >= c.feed.MaxUnsettled()/2 {
		concur.Offer(p.hurry, struct{}{})
	}
	return items, nil
}

// follow starts the deliveries after the cursor. Whatever befalls the stream
// breaks the feed, so this is where a running holder finds out.
func (c *claimer) follow(ctx context.Context) error {
	p := c.p
	p.mu.Lock()
	cursor, stored := p.cursor, p.cursorStored
	p.mu.Unlock()
	// The consumer will count all before its start as acknowledged.
	if err := p.Flush(ctx); err != nil {
		return err
	}
	feed, err := events.Follow(p.ctx, p.parts.Client, p.lease.Unit, cursor)
	if err != nil {
		return err
	}
	c.feed = feed
	first, err := events.FirstNew(ctx, p.parts.Client, cursor, stored)
	if err == nil && first <= cursor {
		return errEventsReplaced // the next holder mends it, as after any takeover
	}
	return err
}

func (c *claimer) unfollow() {
	if c.feed != nil {
		c.feed.Stop()
		c.feed = nil
	}
}

func (c *claimer) stop() {
	c.unfollow()
	c.loop.Remove()
}
