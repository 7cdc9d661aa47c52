package edits

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"
)

// RunnerSecret names a secret that must be set wherever flows run. Its value
// becomes [Call.Runner].
const RunnerSecret = "FLEET_PROCESS"

// A Call is one request that the destination got.
type Call struct {
	Flow, Step, Object string
	Version            int
	// Runner is the process that made it.
	Runner string
	At     time.Time

	key      string
	accepted bool
	// replays counts the replays that the operator had asked for by then.
	replays int
}

// A history is all that went into Sluice and came out.
type history struct {
	// Sluice has acknowledged each object's versions from 1 to this one.
	acknowledged map[object]int
	calls        []Call // oldest first
}

type object struct{ kind, id string }

// A destination serves every flow's steps, and keeps the history.
type destination struct {
	mu      sync.Mutex
	history history
	replays int
	// outages holds the status that a duty's last step now fails with. That
	// leaves work waiting with its first step finished.
	outages map[string]int
}

func (d *destination) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var call Call
	if err := json.NewDecoder(r.Body).Decode(&call); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	call.key, call.Runner = r.Header.Get("Idempotency-Key"), r.Header.Get("X-Runner")
	w.WriteHeader(d.answer(call))
}

func (d *destination) answer(call Call) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	status := http.StatusOK
	if call.Step == lastStep {
		status = cmp.Or(d.outages[dutyOf(call.Flow)], status)
	}
	call.At, call.accepted, call.replays = time.Now(), status == http.StatusOK, d.replays
	d.history.calls = append(d.history.calls, call)
	return status
}

func (d *destination) setOutages(outages map[string]int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.outages = outages
}

func (d *destination) noteAcknowledged(o object, version int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.history.acknowledged[o] = version
}

func (d *destination) noteReplay() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.replays++
}

func (d *destination) snapshot() history {
	d.mu.Lock()
	defer d.mu.Unlock()
	return history{maps.Clone(d.history.acknowledged), slices.Clone(d.history.calls)}
}
