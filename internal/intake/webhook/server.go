// Package webhook is the HTTP face of ingest.
package webhook

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime/debug"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/sluice/sluice/internal/intake"
	"github.com/sluice/sluice/internal/intake/mapping"
)

const (
	pathPrefix = "/hooks/"
	maxHead    = 16 << 10
)

// Config is what a [Server] works with.
type Config struct {
	Ingest *intake.Ingest
	// PublicURL is the address that vendors call, without /hooks/. If it is
	// empty, the request's own Host is used; forwarding headers never are.
	PublicURL string
	// SpoolDir takes large bodies while they arrive.
	SpoolDir string
	// Observe is told of every request. It must not block.
	Observe func(Report)
	// Trace, if set, starts the span of a request for a known namespace. The
	// traceparent is stored with its events.
	Trace TraceFunc
	Log   *slog.Logger
}

// A TraceFunc starts a span, and returns its traceparent and what ends it.
type TraceFunc func(header mapping.Header, namespace string) (traceparent string, end func(Report))

// A Report tells an observer of one request.
type Report struct {
	// Namespace is empty if no pack has it, since strangers choose it.
	Namespace string
	Status    int
	// Reason is one of a few words, and empty if the request was accepted.
	Reason  string
	Err     error
	Receipt intake.Receipt
	Began   time.Time
}

// A Server serves POST /hooks/<namespace>, and nothing else. It is built on
// fasthttp, since net/http took a tenth of all the time spent on an event.
type Server struct {
	cfg    Config
	bodies *bodyReader
	http   fasthttp.Server
}

// NewServer returns a Server, whose time limits shed slow senders.
func NewServer(cfg Config) *Server {
	cfg.PublicURL = strings.TrimSuffix(cfg.PublicURL, "/")
	s := &Server{cfg: cfg, bodies: newBodyReader(cfg.SpoolDir)}
	s.http = fasthttp.Server{
		Handler: s.handle, ErrorHandler: refuseUnread,
		ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute, ReadBufferSize: maxHead,
		// The handler decides where a body goes, once it knows whose it is.
		StreamRequestBody: true, DisablePreParseMultipartForm: true,
		NoDefaultServerHeader: true, NoDefaultContentType: true, CloseOnShutdown: true,
		// Or goroutines would outlive Shutdown, in a program that embeds Sluice.
		NoDefaultDate: true, MaxIdleWorkerDuration: 100 * time.Millisecond,
		SecureErrorLogMessage: true, Logger: slog.NewLogLogger(cfg.Log.Handler(), slog.LevelDebug),
	}
	return s
}

// Serve serves until Shutdown.
func (s *Server) Serve(listener net.Listener) error { return s.http.Serve(lingeringListener{listener}) }

// Shutdown stops listening, and waits for the requests under way until ctx ends.
func (s *Server) Shutdown(ctx context.Context) error { return s.http.ShutdownWithContext(ctx) }

// header is a request's, as a [mapping.Header]. It is valid until the answer.
type header fasthttp.RequestHeader

func (h *header) Get(name string) string { return string((*fasthttp.RequestHeader)(h).Peek(name)) }

func (s *Server) handle(exchange *fasthttp.RequestCtx) {
	report := Report{Began: exchange.Time()}
	report.Namespace, report.Err = s.namespaceOf(exchange)
	if report.Err == nil {
		var traceparent string
		if s.cfg.Trace != nil {
			var end func(Report)
			traceparent, end = s.cfg.Trace((*header)(&exchange.Request.Header), report.Namespace)
			defer func() { end(report) }()
		}
		report.Receipt, report.Err = s.accept(&exchange.Request, report.Namespace, traceparent, report.Began)
	}
	if report.Err == nil {
		report.Status = answer(&exchange.Response, report.Receipt.Answer)
	} else {
		report.Status, report.Reason = refuse(exchange, report.Err)
	}
	s.cfg.Observe(report)
}

// namespaceOf returns the namespace that a request is for, if a pack has it,
// and why the request is refused unread, if it is.
func (s *Server) namespaceOf(exchange *fasthttp.RequestCtx) (string, error) {
	namespace, isHook := strings.CutPrefix(strings.TrimSuffix(string(exchange.Path()), "/"), pathPrefix)
	if !isHook {
		return "", intake.ErrUnknownNamespace
	}
	err := s.cfg.Ingest.CheckNamespace(namespace)
	if errors.Is(err, intake.ErrUnknownNamespace) {
		return "", err
	}
	return namespace, err
}

func (s *Server) accept(
	request *fasthttp.Request, namespace, traceparent string, now time.Time,
) (_ intake.Receipt, err error) {
	// No stranger's request may end the process.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	head := &request.Header
	b, err := s.bodies.read(request.BodyStream(), int64(head.ContentLength()), string(head.ContentEncoding()))
	if err != nil {
		return intake.Receipt{}, err
	}
	defer b.release()
	base := s.cfg.PublicURL
	if base == "" {
		base = "http://" + string(head.Host())
	}
	return s.cfg.Ingest.Accept(context.Background(), &intake.Webhook{
		Namespace: namespace, Compressed: b.compressed, Trace: traceparent, ReceivedAt: now,
		Request: mapping.Request{
			Method: string(head.Method()), URL: base + string(head.RequestURI()), Header: (*header)(head), Body: b.data,
		},
	})
}
