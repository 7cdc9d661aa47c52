package telemetry_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/intake/webhook"
	"github.com/sluice/sluice/internal/ops/telemetry"
	"github.com/sluice/sluice/pipeline"
)

// A logBook keeps the lines of a logger.
type logBook struct {
	mu    sync.Mutex
	lines []map[string]any
}

func (b *logBook) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var fields map[string]any
	err := json.Unmarshal(line, &fields)
	delete(fields, "time")
	b.lines = append(b.lines, fields)
	return len(line), err
}

func (b *logBook) logger() *slog.Logger { return slog.New(slog.NewJSONHandler(b, nil)) }

func (b *logBook) with(message string) []map[string]any {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(b.lines), func(line map[string]any) bool { return line["msg"] != message })
}

func (b *logBook) leftOut() (n int) {
	for _, line := range b.with("left out log lines") {
		n += int(line["count"].(float64))
	}
	return n
}

func failedTry(namespace string, outcome pipeline.Outcome, err error) *pipeline.Report {
	return &pipeline.Report{
		Namespace: namespace, Flow: "sync", Outcome: outcome, Stage: pipeline.StageFlow, Attempt: 3, Err: err,
		Events: []pipeline.QueueEnvelope{{
			ID: "abc", EventID: "evt_1", EventKind: "contact.created", ObjectKind: "contact", SourceID: "42",
			Trace: senderTraceparent, Payload: []byte(`{"private":true}`),
		}},
	}
}

func TestAFailureNamesItsObjectAndEvent(t *testing.T) {
	var book logBook
	failures := telemetry.NewFailureLog(book.logger())
	defer failures.Flush()
	failures.Try(failedTry("crm", pipeline.Done, nil))
	failures.Webhook(&webhook.Report{Namespace: "crm", Status: http.StatusOK})
	failures.Try(failedTry("crm", pipeline.Dead, errors.New("answered 422")))
	failures.Webhook(
		&webhook.Report{
			Namespace: "crm",
			Status:    http.StatusServiceUnavailable,
			Reason:    "not_stored",
			Err:       errors.New("no leader"),
		},
	)

	want := []map[string]any{
		{
			"level":      "ERROR",
			"msg":        "dead letter",
			"namespace":  "crm",
			"flow":       "sync",
			"objectKind": "contact",
			"sourceId":   "42",
			"eventKind":  "contact.created",
			"eventId":    "evt_1",
			"id":         "abc",
			"traceId":    senderTraceID,
			"stage":      "flow",
			"attempt":    3.0,
			"error":      "answered 422",
		},
		{
			"level":     "ERROR",
			"msg":       "could not take a webhook",
			"namespace": "crm",
			"status":    503.0,
			"reason":    "not_stored",
			"error":     "no leader",
		},
	}
	if !slices.EqualFunc(book.lines, want, maps.Equal) {
		t.Errorf("logged %v, want %v", book.lines, want)
	}
}

func TestAStormIsSampledAndHidesNoOtherFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var book logBook
		failures := telemetry.NewFailureLog(book.logger())
		defer failures.Flush()
		for range 1000 {
			failures.Try(failedTry("crm", pipeline.Retrying, errors.New("down")))
		}
		failures.Try(failedTry("crm", pipeline.Dead, errors.New("down")))
		failures.Try(failedTry("billing", pipeline.Retrying, errors.New("down")))
		if retries, dead := len(
			book.with("run failed; will retry"),
		), len(
			book.with("dead letter"),
		); retries != 21 ||
			dead != 1 {
			t.Errorf("logged %d retries and %d dead letters, want 21 and 1", retries, dead)
		}

		time.Sleep(11 * time.Second)
		if n := book.leftOut(); n != 980 {
			t.Errorf("after the storm, %d lines are said to be left out, want 980", n)
		}
		failures.Try(failedTry("crm", pipeline.Retrying, errors.New("down")))
		if n := len(book.with("run failed; will retry")); n != 22 {
			t.Errorf("%d retries are logged after the storm, want 22", n)
		}
	})
}

func TestEveryFailureIsWrittenOrCounted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var book logBook
		failures := telemetry.NewFailureLog(book.logger())
		total, namespaces := rapid.IntRange(0, 700).Draw(t, "total"), rapid.IntRange(1, 700).Draw(t, "namespaces")
		flushAt := rapid.IntRange(0, total).Draw(t, "flushAt")
		for i := range total {
			if i == flushAt {
				failures.Flush()
			}
			failures.Try(&pipeline.Report{Namespace: fmt.Sprint("n", i%namespaces), Outcome: pipeline.Dead})
		}
		failures.Flush()
		if written, counted := len(book.with("dead letter")), book.leftOut(); written+counted != total {
			t.Fatalf("%d written and %d counted, of %d", written, counted, total)
		}
	})
}
