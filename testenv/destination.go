package testenv

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// A Delivery is one request that a flow made.
type Delivery struct {
	Method string
	// Path is as it was sent, with its query.
	Path   string
	Header http.Header
	Body   string
	// Status is the destination's answer.
	Status int
}

// Field returns a value in a JSON body by its dotted path. A number keeps its digits.
func (d Delivery) Field(path string) string {
	value := gjson.Get(d.Body, path)
	if value.Type == gjson.Number {
		return value.Raw
	}
	return value.String()
}

// A Destination is an HTTP server that records what flows send it.
type Destination struct {
	// URL has no path.
	URL string

	mu       sync.Mutex
	answer   func(Delivery) int
	attempts []Delivery
	accepted []Delivery
	changed  chan struct{}
}

// NewDestination starts a destination that answers 200.
func NewDestination(t testing.TB) *Destination {
	t.Helper()
	d := &Destination{changed: make(chan struct{})}
	d.Answer(nil)
	server := httptest.NewServer(http.HandlerFunc(d.serve))
	t.Cleanup(server.Close)
	d.URL = server.URL
	return d
}

// Answer has status choose the answers from now on; nil means 200. It is
// called concurrently, and may block to hold a request open.
func (d *Destination) Answer(status func(Delivery) int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.answer = status
	if status == nil {
		d.answer = func(Delivery) int { return http.StatusOK }
	}
}

func (d *Destination) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the sender went away part-way
	}
	delivery := Delivery{Method: r.Method, Path: r.RequestURI, Header: r.Header, Body: string(body)}
	d.mu.Lock()
	answer := d.answer
	d.mu.Unlock()
	delivery.Status = answer(delivery)
	w.WriteHeader(delivery.Status)

	d.mu.Lock()
	defer d.mu.Unlock()
	d.attempts = append(d.attempts, delivery)
	if delivery.Status/100 == 2 {
		d.accepted = append(d.accepted, delivery)
	}
	close(d.changed)
	d.changed = make(chan struct{})
}

// Await waits until at least n requests have got a 2xx, and returns all that have.
func (d *Destination) Await(t testing.TB, n int) []Delivery {
	t.Helper()
	return d.await(t, &d.accepted, n)
}

// AwaitAttempts is like Await, whatever the answers were.
func (d *Destination) AwaitAttempts(t testing.TB, n int) []Delivery {
	t.Helper()
	return d.await(t, &d.attempts, n)
}

func (d *Destination) await(t testing.TB, list *[]Delivery, n int) []Delivery {
	t.Helper()
	for deadline := time.After(patience); ; {
		d.mu.Lock()
		got, changed := *list, d.changed
		d.mu.Unlock()
		if len(got) >= n {
			return slices.Clone(got)
		}
		select {
		case <-changed:
		case <-deadline:
			t.Fatalf("gave up waiting for %d requests: %d came", n, len(got))
		}
	}
}
