package telemetry

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/intake/webhook"
	"github.com/sluice/sluice/pipeline"
)

// Each topic may log linesPerWindow lines in a window. The rest are counted.
const (
	window         = 10 * time.Second
	linesPerWindow = 20
	// maxTopics bounds a window, since producers choose namespaces freely.
	maxTopics = 256
)

// A topic is a kind of line with an allowance of its own, so that one storm
// does not hide another failure.
type topic struct {
	level                    slog.Level
	message, namespace, flow string
}

var otherTopics = topic{level: slog.LevelWarn, message: "other failures"}

// A FailureLog writes a line for each failure. In a storm it writes a sample,
// and then says how many lines it left out. It is safe for concurrent use.
type FailureLog struct {
	log *slog.Logger

	mu    sync.Mutex
	lines map[topic]int // in this window, written or not
	timer *time.Timer   // nil between windows
}

// NewFailureLog returns a FailureLog. Call Flush before the process ends.
func NewFailureLog(log *slog.Logger) *FailureLog {
	return &FailureLog{log: log, lines: map[topic]int{}}
}

// Webhook logs a request, if it was refused.
func (f *FailureLog) Webhook(r *webhook.Report) {
	if r.Err == nil {
		return
	}
	t := topic{level: slog.LevelWarn, message: "refused a webhook", namespace: r.Namespace}
	if r.Status >= http.StatusInternalServerError {
		t.level, t.message = slog.LevelError, "could not take a webhook"
	}
	if f.admit(t) {
		f.write(t, slog.Int("status", r.Status), slog.String("reason", r.Reason), slog.Any("error", r.Err))
	}
}

// Try logs a try, unless it succeeded.
func (f *FailureLog) Try(r *pipeline.Report) {
	t := topic{level: slog.LevelWarn, namespace: r.Namespace, flow: r.Flow}
	switch r.Outcome {
	case pipeline.Done:
		return
	case pipeline.Dead:
		t.level, t.message = slog.LevelError, "dead letter"
	case pipeline.Retrying:
		t.message = "run failed; will retry"
	case pipeline.Waiting:
		// A wait with no limit, such as for quota, is ordinary work.
		if wait, _ := errors.AsType[*pipeline.WaitError](r.Err); wait != nil && wait.AtMost == 0 {
			t.level = slog.LevelInfo
		}
		t.message = "run put off"
	case pipeline.Discarded:
		t.level, t.message = slog.LevelInfo, "event discarded"
	case pipeline.Unrouted:
		t.level, t.message = slog.LevelDebug, "event unrouted"
	}
	if !f.admit(t) {
		return
	}
	var attrs []slog.Attr
	if len(r.Events) > 0 {
		attrs = eventAttrs(&r.Events[len(r.Events)-1])
	}
	attrs = append(attrs, slog.String("stage", string(r.Stage)), slog.Int("attempt", r.Attempt))
	if r.Err != nil {
		attrs = append(attrs, slog.Any("error", r.Err))
	}
	f.write(t, attrs...)
}

func eventAttrs(e *pipeline.QueueEnvelope) []slog.Attr {
	attrs := []slog.Attr{
		slog.String("account", e.Account), slog.String("objectKind", e.ObjectKind), slog.String("sourceId", e.SourceID),
		slog.String("eventKind", e.EventKind), slog.String("eventId", e.EventID), slog.String("id", e.ID),
	}
	if parent := spanContextOf(e.Trace); parent.IsValid() {
		attrs = append(attrs, slog.String("traceId", parent.TraceID().String()))
	}
	return attrs
}

// admit counts a line, and reports whether to write it.
func (f *FailureLog) admit(t topic) bool {
	if !f.log.Enabled(context.Background(), t.level) {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.timer == nil {
		f.timer = time.AfterFunc(window, f.Flush)
	}
	if f.lines[t] == 0 && len(f.lines) >= maxTopics {
		t = otherTopics
	}
	f.lines[t]++
	return f.lines[t] <= linesPerWindow
}

// write logs a line without its empty attributes.
func (f *FailureLog) write(t topic, attrs ...slog.Attr) {
	var present []slog.Attr
	own := []slog.Attr{slog.String("namespace", t.namespace), slog.String("flow", t.flow)}
	for _, attr := range append(own, attrs...) {
		if attr.Value.Kind() != slog.KindString || attr.Value.String() != "" {
			present = append(present, attr)
		}
	}
	f.log.LogAttrs(context.Background(), t.level, t.message, present...)
}

// Flush ends the window, and says what was left out of it.
func (f *FailureLog) Flush() {
	f.mu.Lock()
	lines := f.lines
	if f.timer != nil {
		f.timer.Stop()
	}
	f.lines, f.timer = map[topic]int{}, nil
	f.mu.Unlock()
	for t, n := range lines {
		if n > linesPerWindow {
			like := slog.String("like", t.message)
			t.message = "left out log lines"
			f.write(t, like, slog.Int("count", n-linesPerWindow))
		}
	}
}
