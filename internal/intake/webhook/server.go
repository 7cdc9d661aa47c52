// Package webhook is the HTTP face of ingest.
package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/sluice/sluice/internal/intake"
	"github.com/sluice/sluice/internal/intake/mapping"
	"github.com/sluice/sluice/internal/intake/signature"
	"github.com/sluice/sluice/pipeline"
)

const (
	pathPrefix = "/hooks/"
	retryAfter = "10"
	chunked    = -1 // as a content length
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
	report := Report{Began: exchange.Time(), Err: intake.ErrUnknownNamespace}
	path := strings.TrimSuffix(string(exchange.Path()), "/")
	namespace, isHook := strings.CutPrefix(path, pathPrefix)
	if isHook {
		report.Err = s.cfg.Ingest.CheckNamespace(namespace)
	}
	if !errors.Is(report.Err, intake.ErrUnknownNamespace) {
		report.Namespace = namespace
	}
	if report.Err == nil {
		var traceparent string
		if s.cfg.Trace != nil {
			var end func(Report)
			traceparent, end = s.cfg.Trace((*header)(&exchange.Request.Header), namespace)
			defer func() { end(report) }()
		}
		report.Receipt, report.Err = s.accept(&exchange.Request, namespace, traceparent, report.Began)
	}
	if response := &exchange.Response; report.Err == nil {
		answer := report.Receipt.Answer
		if report.Status = answer.Status; answer.ContentType != "" {
			response.Header.SetContentType(answer.ContentType)
			response.Header.Set("X-Content-Type-Options", "nosniff") // a handshake echoes the caller's text
		}
		response.SetBody(answer.Body)
	} else {
		report.Status, report.Reason = refuse(response, report.Err)
		size := exchange.Request.Header.ContentLength()
		if conn, ok := exchange.Conn().(*lingeringConn); ok && (size == chunked || size > smallBody) {
			conn.linger = true
			response.SetConnectionClose()
		}
	}
	exchange.SetStatusCode(report.Status)
	s.cfg.Observe(report)
}

func (s *Server) accept(request *fasthttp.Request, namespace, traceparent string, now time.Time) (_ intake.Receipt, err error) {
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
		Namespace:  namespace,
		Request:    mapping.Request{Method: string(head.Method()), URL: base + string(head.RequestURI()), Header: (*header)(head), Body: b.data},
		Compressed: b.compressed, Trace: traceparent, ReceivedAt: now,
	})
}

// refuse returns err's status. Its answer explains what the sender can mend, and
// nothing else: a refused signature and our own troubles are for the operator.
func refuse(response *fasthttp.Response, err error) (status int, reason string) {
	explanation := err.Error() + "\n"
	switch refusal, refused := errors.AsType[*signature.Refusal](err); {
	case refused:
		status, reason, explanation = http.StatusUnauthorized, string(refusal.Reason), ""
	case errors.Is(err, intake.ErrUnknownNamespace):
		status, reason = http.StatusNotFound, "unknown_namespace"
	case errors.Is(err, intake.ErrMethod):
		status, reason = http.StatusMethodNotAllowed, "method"
		response.Header.Set("Allow", http.MethodPost)
	case errors.Is(err, intake.ErrTooLarge):
		status, reason = http.StatusRequestEntityTooLarge, "too_large"
	case errors.Is(err, errIncomplete):
		status, reason = http.StatusRequestTimeout, "incomplete" // which senders retry
	case errors.Is(err, intake.ErrUnreadable):
		status, reason = http.StatusBadRequest, "unreadable"
	case errors.Is(err, signature.ErrSecretMissing):
		reason = "secret_missing"
	case errors.Is(err, intake.ErrNamespaceFull):
		reason = "namespace_full"
	case errors.Is(err, pipeline.ErrPackUnreadable):
		reason = "pack_unreadable"
	}
	if status == 0 {
		status, reason, explanation = http.StatusServiceUnavailable, cmp.Or(reason, "not_stored"), ""
		response.Header.Set("Retry-After", retryAfter)
	}
	if explanation != "" {
		response.Header.SetContentType("text/plain; charset=utf-8")
	}
	response.SetBodyString(explanation)
	return status, reason
}

// refuseUnread answers a request that never reached the handler.
func refuseUnread(exchange *fasthttp.RequestCtx, err error) {
	_, tooLong := errors.AsType[*fasthttp.ErrSmallBuffer](err)
	switch _, broken := errors.AsType[net.Error](err); {
	case tooLong:
		exchange.SetStatusCode(http.StatusRequestHeaderFieldsTooLarge)
	case broken, errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, fasthttp.ErrTimeout):
		exchange.SetStatusCode(http.StatusRequestTimeout)
	default:
		exchange.SetStatusCode(http.StatusBadRequest)
	}
}
