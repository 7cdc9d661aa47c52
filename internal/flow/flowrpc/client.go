package flowrpc

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nats.go/micro"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/pipeline"
)

// politeTries is how often a run is offered before it queues at a full runner.
// NATS picks a runner at random, whatever its load.
const politeTries = 2

// errNeverHeard is a loss with no sign that anyone took the run.
var errNeverHeard = fmt.Errorf("%w: it never answered", pipeline.ErrRunnerLost)

// A Client is a [pipeline.FlowInvoker] that has flows run over NATS.
type Client struct {
	conn    *nats.Conn
	transit transit
	timing  timing
	prefix  string
	sub     *nats.Subscription
	sent    atomic.Uint64

	mu    sync.Mutex
	calls map[string]*call // by reply subject
}

// A call is a request that has not had its final reply.
type call struct {
	wanted context.Context //nolint:containedctx // heartbeats are answered on another goroutine
	stop   <-chan struct{}
	heard  chan struct{}
	answer chan answer
}

// An answer is a final message, and its body if that came with it.
type answer struct {
	msg *nats.Msg
	reply
}

// NewClient returns a Client that passes large messages through bucket. Call
// Close when done.
func NewClient(conn *nats.Conn, bucket jetstream.ObjectStore) (*Client, error) {
	c := &Client{
		conn: conn, transit: transit{conn, bucket}, timing: defaultTiming,
		prefix: runPrefix + rand.Text() + ".", calls: map[string]*call{},
	}
	var err error
	c.sub, err = conn.Subscribe(c.prefix+"*", c.receive)
	if err != nil {
		return nil, fmt.Errorf("subscribe to flow replies: %w", err)
	}
	return c, nil
}

// Close stops listening for replies. Call it once every Invoke has returned.
func (c *Client) Close() {
	_ = c.sub.Unsubscribe() // fails only on a closed connection, which has no subscriptions
}

// Invoke implements [pipeline.FlowInvoker]. If nobody serves the flow, the
// error is a shared wait. The runner hears of inv.Stop at its next heartbeat.
// When ctx ends, Invoke lingers for up to a second so that the runner can
// report its progress.
func (c *Client) Invoke(ctx context.Context, inv *pipeline.Invocation) (pipeline.Progress, error) {
	body, err := encodeRequest(inv, time.Now())
	if err != nil {
		return nil, pipeline.GiveUp(err)
	}
	request := &nats.Msg{Subject: Flow{inv.Namespace, inv.Flow}.Subject()}
	if err := c.transit.load(ctx, request, body); err != nil {
		return nil, obstacle(err)
	}
	defer c.transit.discard(ctx, request)
	if !inv.Suspect {
		return c.offer(ctx, request, inv.Stop)
	}

	// Silence may come from a runner that died, or from a subscriber that only
	// watches and so hides that nobody serves the flow. This try tells which: a
	// Server confirms that it has the run. Other services need not, so for them
	// NATS says who is subscribed.
	if !inv.External {
		flag(request, confirmHeader)
		return c.offer(ctx, request, inv.Stop)
	}
	audience, err := traceAudience(c.conn, request.Subject)
	if err != nil {
		return nil, obstacle(fmt.Errorf("trace %s: %w", request.Subject, err))
	}
	defer audience.Unsubscribe() //nolint:errcheck // fails only on a closed connection, which has no subscriptions
	progress, err := c.offer(ctx, request, inv.Stop)
	if errors.Is(err, errNeverHeard) && onlyWatchers(audience) {
		return nil, nobodyServes(request.Subject)
	}
	return progress, err
}

// offer sends request until a runner that is not busy has it, and returns how the run ended.
func (c *Client) offer(ctx context.Context, request *nats.Msg, stop <-chan struct{}) (pipeline.Progress, error) {
	for try := 0; ; try++ {
		if try == politeTries {
			flag(request, insistHeader)
		}
		r, err := c.exchange(ctx, request, stop)
		if err != nil {
			return nil, err
		}
		if r.Outcome != outcomeBusy || try == politeTries {
			return r.Progress, r.err()
		}
	}
}

func flag(request *nats.Msg, header string) {
	if request.Header == nil {
		request.Header = nats.Header{}
	}
	request.Header.Set(header, "true")
}

// obstacle is for trouble that is no fault of the event.
func obstacle(err error) error { return &pipeline.WaitError{Reason: err.Error(), Shared: true} }

func nobodyServes(subject string) error { return obstacle(fmt.Errorf("nobody serves %s", subject)) }

// exchange sends request and waits for its final reply.
func (c *Client) exchange(ctx context.Context, request *nats.Msg, stop <-chan struct{}) (reply, error) {
	if err := ctx.Err(); err != nil {
		return reply{}, err
	}
	if concur.Closed(stop) {
		return reply{}, handBack(errDispatcherStopping)
	}
	pending := &call{wanted: ctx, stop: stop, heard: make(chan struct{}, 1), answer: make(chan answer, 1)}
	request.Reply = c.prefix + strconv.FormatUint(c.sent.Add(1), 36)
	c.mu.Lock()
	c.calls[request.Reply] = pending
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		delete(c.calls, request.Reply)
		c.mu.Unlock()
	}()

	reconnects := c.conn.Stats().Reconnects
	if err := c.conn.PublishMsg(request); err != nil {
		return reply{}, obstacle(fmt.Errorf("send to %s: %w", request.Subject, err))
	}
	a, err := c.await(ctx, pending)
	switch {
	case errors.Is(err, pipeline.ErrRunnerLost) && (!c.conn.IsConnected() || c.conn.Stats().Reconnects != reconnects):
		return reply{}, obstacle(errors.New("the connection to NATS broke during the run"))
	case errors.Is(err, errNeverHeard) && request.Header.Get(confirmHeader) != "":
		return reply{}, obstacle(fmt.Errorf("nobody answers %s", request.Subject))
	case err != nil:
		return reply{}, err
	}
	return c.read(ctx, request.Subject, a)
}

func (c *Client) await(ctx context.Context, pending *call) (answer, error) {
	patience := time.NewTimer(c.timing.silence)
	defer patience.Stop()
	for lost := errNeverHeard; ; {
		select {
		case a := <-pending.answer:
			return a, nil
		case <-pending.heard:
			lost = pipeline.ErrRunnerLost
			patience.Reset(c.timing.silence)
		case <-patience.C:
			return answer{}, lost
		case <-ctx.Done():
			// The runner finds out at its next heartbeat. Waiting for it to stop
			// keeps the object's next run from starting beside this one.
			select {
			case a := <-pending.answer:
				return a, nil
			case <-time.After(2 * c.timing.heartbeat):
				return answer{}, ctx.Err()
			}
		}
	}
}

// read interprets a final message by its headers.
func (c *Client) read(ctx context.Context, subject string, a answer) (reply, error) {
	switch header := a.msg.Header; {
	case header.Get("Status") == "503" && len(a.msg.Data) == 0:
		return reply{}, nobodyServes(subject)
	case header.Get(micro.ErrorHeader) != "":
		return reply{Outcome: outcomeRetry, Reason: header.Get(micro.ErrorHeader)}, nil
	case header.Get(objectHeader) != "":
		defer c.transit.discard(ctx, a.msg)
		body, err := c.transit.body(ctx, a.msg)
		if err != nil {
			return reply{}, err
		}
		return decodeReply(body), nil
	default:
		return a.reply, nil
	}
}

// receive hands a reply to its call, or answers a heartbeat.
func (c *Client) receive(msg *nats.Msg) {
	c.mu.Lock()
	pending := c.calls[msg.Subject]
	c.mu.Unlock()

	r := decodeReply(msg.Data)
	if r.Outcome != outcomeRunning {
		if pending != nil {
			concur.Offer(pending.answer, answer{msg, r})
		}
		return
	}
	verdict := notRenewed
	if pending != nil && pending.wanted.Err() == nil {
		verdict = renewed
		if concur.Closed(pending.stop) {
			verdict = renewedToStop
		}
		concur.Offer(pending.heard, struct{}{})
	}
	_ = msg.Respond(verdict) // a runner that asks for no answer, or misses it, has its own timer
}
