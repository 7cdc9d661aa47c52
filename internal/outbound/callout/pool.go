package callout

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"sync"
	"time"
)

const idleTimeout = 30 * time.Second

// A pool keeps the idle connections to one origin. It sets no limit, since
// its callers' concurrency is bounded already.
type pool struct {
	origin origin
	tls    *tls.Config

	mu     sync.Mutex
	idle   []*conn     // the most recently used last
	reaper *time.Timer // set while any may be idle
	closed bool
}

func (p *pool) roundTrip(ctx context.Context, req *request) (*Reply, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	deadline := time.Now().Add(req.timeout)
	// A stale connection is found before a byte is written, so nothing is ever
	// sent twice here. One that dies later is an error for the caller to retry.
	for c := p.take(); c != nil; c = p.take() {
		if reply, err := p.use(ctx, c, req, deadline); !errors.Is(err, errStale) {
			return reply, err
		}
	}
	c, err := dial(ctx, p.origin, p.tls, deadline)
	if err != nil {
		return nil, err
	}
	return p.use(ctx, c, req, deadline)
}

// use makes a call on c, and then keeps or closes it.
func (p *pool) use(ctx context.Context, c *conn, req *request, deadline time.Time) (*Reply, error) {
	stop := context.AfterFunc(ctx, c.abort)
	reply, reusable, err := c.exchange(req, deadline)
	if stop() && reusable {
		p.put(c)
	} else {
		c.close()
	}
	return reply, err
}

func (p *pool) take() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	c := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	return c
}

func (p *pool) put(c *conn) {
	c.idleSince = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		c.close()
		return
	}
	p.idle = append(p.idle, c)
	if p.reaper == nil {
		p.reaper = time.AfterFunc(idleTimeout, p.reap)
	}
}

// reap closes the connections that have been idle for too long.
func (p *pool) reap() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(c *conn) bool {
		expired := p.closed || time.Since(c.idleSince) >= idleTimeout
		if expired {
			c.close()
		}
		return expired
	})
	if p.reaper != nil {
		p.reaper.Stop()
	}
	if p.reaper = nil; len(p.idle) > 0 {
		p.reaper = time.AfterFunc(max(idleTimeout-time.Since(p.idle[0].idleSince), time.Second), p.reap)
	}
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.reap()
}
