package flowrpc

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/pipeline"
)

// flushTimeout bounds the wait for a NATS server that may be gone.
const flushTimeout = 2 * time.Second

var (
	errShutdown           = errors.New("the flowrunner is stopping")
	errDispatcherStopping = errors.New("the dispatcher is stopping, or handing its work over")
)

// ServerConfig is what a [Server] is made of. Every field is required.
type ServerConfig struct {
	Conn *nats.Conn
	// Bucket carries large messages.
	Bucket  jetstream.ObjectStore
	Invoker pipeline.FlowInvoker
	// Concurrency is the most runs at a time. Others go to another runner, or queue.
	Concurrency int
	Logger      *slog.Logger
}

// A Server runs flows for dispatchers, sharing the work with other Servers.
type Server struct {
	cfg     ServerConfig
	transit transit
	timing  timing
	slots   chan struct{}
	// serving ends at Shutdown, which tells every run to stop.
	serving context.Context //nolint:containedctx // runs start in subscription callbacks
	stop    context.CancelCauseFunc
	// busy counts subscriptions that may still deliver, and runs.
	busy sync.WaitGroup

	mu   sync.Mutex
	subs map[Flow]*nats.Subscription // nil after Shutdown
}

// NewServer returns a Server that serves no flows yet. Call Shutdown when done.
func NewServer(cfg ServerConfig) (*Server, error) {
	if cfg.Concurrency < 1 {
		return nil, fmt.Errorf("a flowrunner's concurrency must be at least 1, not %d", cfg.Concurrency)
	}
	s := &Server{
		cfg: cfg, transit: transit{cfg.Conn, cfg.Bucket}, timing: defaultTiming,
		slots: make(chan struct{}, cfg.Concurrency),
		subs:  map[Flow]*nats.Subscription{},
	}
	s.serving, s.stop = context.WithCancelCause(context.Background())
	return s, nil
}

// Serve replaces the set of flows that s serves. Runs under way go on.
func (s *Server) Serve(flows []Flow) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.subs == nil {
		return errShutdown
	}
	previous := s.subs
	s.subs = make(map[Flow]*nats.Subscription, len(flows))
	var errs []error
	for _, flow := range flows {
		if sub, ok := previous[flow]; ok {
			s.subs[flow] = sub
			delete(previous, flow)
		} else if s.subs[flow] == nil {
			errs = append(errs, s.subscribe(flow))
		}
	}
	drain(previous)
	return errors.Join(errs...)
}

func (s *Server) subscribe(flow Flow) error {
	sub, err := s.cfg.Conn.QueueSubscribe(flow.Subject(), queueGroup, s.accept)
	if err != nil {
		return fmt.Errorf("serve %s: %w", flow.Subject(), err)
	}
	s.subs[flow] = sub
	// Unlike StatusChanged, the handler also hears of the connection's close.
	open, closed := context.WithCancel(context.Background())
	sub.SetClosedHandler(func(string) { closed() })
	if !sub.IsValid() {
		closed()
	}
	s.busy.Go(func() { <-open.Done() })
	return nil
}

// drain ends subscriptions, and still delivers the requests that are on their way.
func drain(subs map[Flow]*nats.Subscription) {
	for _, sub := range subs {
		_ = sub.Drain() // fails only on a closed connection, which has no subscriptions
	}
}

// Shutdown stops taking runs, tells those under way to stop after their present
// step, and waits for them. They go back to their dispatchers with their
// progress and no attempt spent.
func (s *Server) Shutdown() {
	s.mu.Lock()
	drain(s.subs)
	s.subs = nil
	s.mu.Unlock()

	s.stop(errShutdown)
	s.busy.Wait()
	_ = s.cfg.Conn.FlushTimeout(flushTimeout) // a reply that is lost only makes a repeat
}

func (s *Server) accept(request *nats.Msg) {
	if request.Reply == "" {
		return
	}
	if refusal := s.start(request); refusal != nil {
		_ = request.Respond(refusal) // silence has the same effect, only later
	}
}

// start starts or queues a run, or returns the reply that turns it away.
func (s *Server) start(request *nats.Msg) (refusal []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.subs == nil {
		return encodeReply(nil, handBack(errShutdown))
	}
	select {
	case s.slots <- struct{}{}:
		s.busy.Go(func() { s.handle(request, true) })
	default:
		if request.Header.Get(insistHeader) == "" {
			return busyReply
		}
		s.busy.Go(func() { s.handle(request, false) })
	}
	return nil
}

func (s *Server) handle(request *nats.Msg, admitted bool) {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	going, stop := context.WithCancelCause(s.serving)
	defer stop(nil)
	l := &lease{
		conn: s.cfg.Conn, subject: request.Reply, timing: s.timing, began: time.Now(),
		lose: cancel, stop: func() { stop(errDispatcherStopping) },
	}
	keeper := time.AfterFunc(s.timing.heartbeat, func() { l.keep(ctx) })
	defer keeper.Stop()

	var progress pipeline.Progress
	var err error
	if !admitted {
		err = s.admit(ctx, going)
	}
	if err == nil {
		progress, err = s.run(ctx, request, l, going.Done())
		<-s.slots
	}
	if err != nil && ctx.Err() != nil {
		err = handBack(context.Cause(ctx))
	}
	s.respond(context.WithoutCancel(ctx), request, progress, err)
}

// handBack returns a run that was stopped through no fault of its own.
func handBack(cause error) error {
	return &pipeline.WaitError{Reason: cause.Error(), For: 100 * time.Millisecond}
}

// admit waits for a free slot, unless the run is told to stop by the end of going.
func (s *Server) admit(ctx, going context.Context) error {
	select {
	case s.slots <- struct{}{}:
		return nil
	case <-going.Done():
		return handBack(context.Cause(going))
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Server) run(
	ctx context.Context, request *nats.Msg, l *lease, stop <-chan struct{},
) (_ pipeline.Progress, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.cfg.Logger.Error("a flow panicked",
				"subject", request.Subject, "panic", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("the flow panicked: %v", cause)
		}
	}()
	body, err := s.transit.body(ctx, request)
	if err != nil {
		return nil, obstacle(err)
	}
	inv, sentAt, err := decodeRequest(body)
	switch {
	case errors.Is(err, errRequestVersion):
		return nil, obstacle(err) // an upgrade is under way
	case err != nil:
		return nil, err
	}
	// A request may have lain in a buffer while this process was frozen, and
	// newer events for its object may have run since.
	if time.Since(sentAt) > 2*s.timing.heartbeat || request.Header.Get(confirmHeader) != "" {
		l.confirm(ctx)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	inv.Stop = stop
	return s.cfg.Invoker.Invoke(ctx, inv)
}

func (s *Server) respond(ctx context.Context, request *nats.Msg, progress pipeline.Progress, failure error) {
	msg := &nats.Msg{Subject: request.Reply}
	err := s.transit.load(ctx, msg, encodeReply(progress, failure))
	if err != nil {
		msg.Data = encodeReply(nil, obstacle(err))
	}
	if err := errors.Join(err, s.cfg.Conn.PublishMsg(msg)); err != nil {
		s.cfg.Logger.Warn("cannot report how a run ended, so it will be repeated",
			"subject", request.Subject, "error", err)
	}
}
