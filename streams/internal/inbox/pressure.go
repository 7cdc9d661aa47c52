package inbox

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/intake"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

const (
	// maxSlowdown is well within what any vendor will wait for.
	maxSlowdown = 250 * time.Millisecond

	// A notice follows a change within noticeDelay. One that names anybody is
	// repeated, and lapses if it is not.
	noticeDelay, noticeEvery, noticeLapses = 10 * time.Millisecond, 500 * time.Millisecond, 2 * time.Second
)

// A notice is the reader's word on who has more than their share of unread
// input. It is not stored, so it costs no flush.
type notice struct {
	// Slowed have more than their share of the reader's memory, and Full of the inbox's room.
	Slowed []string `json:"slowed,omitempty"`
	Full   []string `json:"full,omitempty"`
}

func (n notice) equal(other notice) bool {
	return slices.Equal(n.Slowed, other.Slowed) && slices.Equal(n.Full, other.Full)
}

// announce sends notices about b until ctx ends.
func announce(ctx context.Context, nc *nats.Conn, b *backlog) {
	var sent notice
	again := time.NewTicker(noticeEvery)
	defer again.Stop()
	for concur.Sleep(ctx, noticeDelay) {
		repeat := false
		select {
		case <-b.changed:
		case <-again.C:
			repeat = !sent.equal(notice{})
		case <-ctx.Done():
			return
		}
		if n := b.notice(); repeat || !n.equal(sent) {
			data, _ := json.Marshal(n)                   // lists of texts always encode
			_ = nc.Publish(layout.PressureSubject, data) // one that is lost is repeated, or its forerunner lapses
			sent = n
		}
	}
}

// A Pressure is one process's knowledge of who has more than their share of the
// inbox. It is safe for concurrent use.
type Pressure struct {
	inbox  *Inbox
	latest atomic.Pointer[heardNotice]
}

type heardNotice struct {
	notice
	replaced chan struct{}
}

// NewPressure returns a Pressure that names nobody until it runs.
func (in *Inbox) NewPressure() *Pressure {
	p := &Pressure{inbox: in}
	p.latest.Store(&heardNotice{replaced: make(chan struct{})})
	return p
}

// Run keeps p informed until ctx ends.
func (p *Pressure) Run(ctx context.Context) {
	status := p.inbox.loops.Add("hear who crowds the inbox")
	defer status.Remove()
	for ctx.Err() == nil {
		notices, err := p.inbox.client.Conn().SubscribeSync(layout.PressureSubject)
		if err == nil {
			status.Report(nil)
			err = p.listen(ctx, notices)
			_ = notices.Unsubscribe() // it fails only if the connection is closed
		}
		if ctx.Err() == nil {
			status.Report(err)
		}
		concur.Sleep(ctx, jet.RetryPause)
	}
}

func (p *Pressure) listen(ctx context.Context, notices *nats.Subscription) error {
	for {
		waiting, cancel := context.WithTimeout(ctx, noticeLapses)
		m, err := notices.NextMsgWithContext(waiting)
		cancel()
		next := &heardNotice{replaced: make(chan struct{})}
		if err == nil {
			err = json.Unmarshal(m.Data, &next.notice)
		}
		close(p.latest.Swap(next).replaced)
		if lapsed := errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil; err != nil && !lapsed {
			return err
		}
	}
}

// Full returns the namespaces that have filled their share of the inbox's room.
func (p *Pressure) Full() []string { return p.latest.Load().Full }

// admit refuses a namespace that is full, and makes one that is slowed wait
// until it no longer is, but not past maxSlowdown.
func (p *Pressure) admit(ctx context.Context, namespace string) error {
	var patience <-chan time.Time
	for {
		latest := p.latest.Load()
		switch {
		case slices.Contains(latest.Full, namespace):
			return intake.ErrNamespaceFull
		case !slices.Contains(latest.Slowed, namespace):
			return nil
		case patience == nil:
			patience = time.After(maxSlowdown)
		}
		select {
		case <-latest.replaced:
		case <-patience:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
