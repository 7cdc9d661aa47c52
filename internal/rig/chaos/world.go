package main

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/concur"
)

// A run is one request that the destination got.
type run struct {
	Object   string
	Versions []int
	// Record is the version that was read from the vendor, or 0.
	Record int

	key, runner  string
	began, ended time.Time
	// status is 0 until it is answered, and for good if the sender hung up.
	status int
}

func (r run) accepted() bool { return r.status == http.StatusOK }
func (r run) oldest() int    { return r.Versions[0] }
func (r run) newest() int    { return r.Versions[len(r.Versions)-1] }

// A history is all that has happened to one object.
type history struct {
	kind string
	// current is its version at the vendor.
	current int
	// acknowledgedAt is when Sluice acknowledged each version, from 1 on.
	acknowledgedAt []time.Time
	runs           []run // in the order in which they began
}

// acknowledged returns the newest version that Sluice has acknowledged.
func (h history) acknowledged() int { return len(h.acknowledgedAt) }

// An answerer says how long a run takes and how it ends. One call is made at a time.
type answerer func(run) (time.Duration, int)

// A world plays the vendor and the destination, and keeps each object's history.
type world struct {
	server *httptest.Server
	answer answerer

	mu      sync.Mutex
	objects map[string]*history
}

func newWorld(answer answerer) *world {
	w := &world{answer: answer, objects: map[string]*history{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /runs", w.serveRun)
	mux.HandleFunc("POST /records", w.serveRecords)
	w.server = httptest.NewServer(mux)
	return w
}

// with calls use with an object's history, under the lock.
func (w *world) with(object string, use func(*history)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.objects[object] == nil {
		w.objects[object] = &history{}
	}
	use(w.objects[object])
}

// histories returns a copy of them all.
func (w *world) histories() map[string]history {
	w.mu.Lock()
	defer w.mu.Unlock()
	all := make(map[string]history, len(w.objects))
	for object, h := range w.objects {
		all[object] = history{h.kind, h.current, slices.Clone(h.acknowledgedAt), slices.Clone(h.runs)}
	}
	return all
}

// delivered reports whether an object's newest acknowledged version has arrived.
func (w *world) delivered(object string) (arrived bool) {
	w.with(object, func(h *history) {
		arrived = slices.ContainsFunc(h.runs, func(r run) bool {
			return r.accepted() && r.newest() == h.acknowledged()
		})
	})
	return arrived
}

func (w *world) serveRun(reply http.ResponseWriter, request *http.Request) {
	r := run{key: request.Header.Get("Idempotency-Key"), runner: request.Header.Get("X-Runner")}
	if !decode(reply, request, &r) {
		return
	}
	var place, status int
	var takes time.Duration
	w.with(r.Object, func(h *history) {
		r.began = time.Now()
		place, h.runs = len(h.runs), append(h.runs, r)
		takes, status = w.answer(r)
	})
	if !concur.Sleep(request.Context(), takes) {
		return
	}
	// The run ends before its sender can know, so that no overlap is imagined.
	w.with(r.Object, func(h *history) { h.runs[place].ended, h.runs[place].status = time.Now(), status })
	reply.WriteHeader(status)
}

func (w *world) serveRecords(reply http.ResponseWriter, request *http.Request) {
	var asked struct{ IDs []string }
	if !decode(reply, request, &asked) {
		return
	}
	var results []map[string]any
	for _, id := range asked.IDs {
		w.with(id, func(h *history) { results = append(results, map[string]any{"id": id, "version": h.current}) })
	}
	_ = json.NewEncoder(reply).Encode(map[string]any{"results": results}) // the reader may have been killed
}

// decode reads the body to its end, from where net/http watches for a hang-up.
func decode(reply http.ResponseWriter, request *http.Request, into any) bool {
	body, err := io.ReadAll(request.Body)
	if err == nil {
		err = json.Unmarshal(body, into)
	}
	if err != nil {
		http.Error(reply, err.Error(), http.StatusBadRequest)
	}
	return err == nil
}
