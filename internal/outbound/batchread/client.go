// Package batchread fetches records from a vendor, and gathers concurrent
// reads into as few calls as its quota and the pack allow.
package batchread

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/pack/formula"
	"github.com/sluice/sluice/pipeline"
)

// A Client is the [pipeline.BatchReadClient] of one pack. It keeps no
// goroutine while nobody reads, so it needs no closing.
type Client struct {
	pack  *pack.Pack
	reads map[string]*read

	mu    sync.Mutex // also guards the lanes' contents
	lanes map[laneKey]*lane
}

// A read is a compiled [pack.Read].
type read struct {
	pack.Read
	endpoint  *callout.Endpoint
	id        *formula.Text
	byAccount bool
}

// New compiles the reads of p.
func New(p *pack.Pack, engine *callout.Engine) (*Client, error) {
	c := &Client{pack: p, reads: map[string]*read{}, lanes: map[laneKey]*lane{}}
	for name, declared := range p.Reads {
		endpoint, err := engine.Compile(p, "read "+name, pack.Request{Access: declared.Access, HTTP: declared.HTTP}, declared.RequestNames()...)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", name, err)
		}
		id, err := declared.CompileID()
		if err != nil {
			return nil, fmt.Errorf("read %s: id: %w", name, err)
		}
		credential, _ := p.Credential(declared.Credential)
		c.reads[name] = &read{declared, endpoint, id, credential.PerAccount() || endpoint.Uses("account")}
	}
	return c, nil
}

// Read implements [pipeline.BatchReadClient]. It blocks for quota for about
// half a minute at most, and then returns a shared [pipeline.WaitError].
func (c *Client) Read(ctx context.Context, event *pipeline.QueueEnvelope) (json.RawMessage, error) {
	name, ok := c.pack.ReadFor(event.ObjectKind)
	if !ok {
		return nil, pipeline.GiveUp(fmt.Errorf("the flow needs a record, but the pack has no read for object kind %q", event.ObjectKind))
	}
	key := laneKey{read: c.reads[name], objectKind: event.ObjectKind}
	if key.read.byAccount {
		key.account = event.Account
	}
	id, err := key.read.id.Render(formula.Vars{"sourceId": formula.String(event.SourceID), "objectKind": formula.String(event.ObjectKind)})
	if err != nil {
		return nil, pipeline.GiveUp(fmt.Errorf("read %s: id: %w", name, err))
	}

	w := &waiter{id: id, payload: event.Payload, since: time.Now(), gone: ctx.Done(), answer: make(chan answer, 1)}
	defer c.leave(c.join(ctx, key, w))
	select {
	case a := <-w.answer:
		return a.record, a.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// join queues w in its lane, and sees that the lane is being served.
func (c *Client) join(ctx context.Context, key laneKey, w *waiter) *lane {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.lanes[key]
	if l == nil {
		l = newLane(ctx, key, &c.mu)
		c.lanes[key] = l
	}
	l.readers++
	l.enqueue(w)
	return l
}

// leave ends a lane, and its calls, with its last reader.
func (c *Client) leave(l *lane) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l.readers--; l.readers == 0 {
		l.cancel()
		delete(c.lanes, l.laneKey)
	}
}
