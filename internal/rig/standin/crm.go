// Package standin is a CRM's API in small, for tests, the demo and benchmarks.
package standin

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// BatchPath is where a CRM answers POSTs of {"ids":["1"]} with {"results":[…]}.
const BatchPath = "/contacts/batch"

// A Record is a contact. Its version rises with each edit.
type Record struct {
	ID      string `json:"id"`
	Version int    `json:"version"`
}

// Usage is what one account has asked of a CRM.
type Usage struct {
	// Calls counts every batch read, and Throttled those that got a 429.
	Calls, Throttled int
	// IDs counts the ids in the calls that were answered.
	IDs int
	// Peak is the most calls that were admitted within one window.
	Peak int
}

// A CRM is an [http.Handler] for batch reads. Like real ones it answers in its
// own order, says 207 when ids are missing, and limits each account over a
// rolling window. A call's bearer token is its account's name.
//
// Set the fields before use. The zero CRM has no limits.
type CRM struct {
	// MaxIDs refuses a larger batch with 400.
	MaxIDs int
	// Limit refuses with 429 any call past this many within Window.
	Limit  int
	Window time.Duration
	// Latency delays each answer.
	Latency time.Duration

	mu       sync.Mutex
	accounts map[string]*account
}

type account struct {
	versions map[string]int
	recent   []time.Time // the admitted calls within the window
	usage    Usage
}

// Edit creates or changes a contact, and returns its new version.
func (c *CRM) Edit(accountName, id string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	versions := c.account(accountName).versions
	versions[id]++
	return versions[id]
}

// Usage returns an account's counts so far.
func (c *CRM) Usage(accountName string) Usage {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.account(accountName).usage
}

func (c *CRM) account(name string) *account {
	if c.accounts == nil {
		c.accounts = map[string]*account{}
	}
	if c.accounts[name] == nil {
		c.accounts[name] = &account{versions: map[string]int{}}
	}
	return c.accounts[name]
}

func (c *CRM) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, authorized := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	switch {
	case r.Method != http.MethodPost || r.URL.Path != BatchPath:
		http.NotFound(w, r)
		return
	case !authorized:
		http.Error(w, "a bearer token is required", http.StatusUnauthorized)
		return
	}
	if wait := c.admit(name); wait > 0 {
		w.Header().Set("Retry-After", strconv.FormatFloat(wait.Seconds(), 'f', 3, 64))
		http.Error(w, "the rolling limit is reached", http.StatusTooManyRequests)
		return
	}
	var ask struct{ IDs []string }
	if json.NewDecoder(r.Body).Decode(&ask) != nil || c.MaxIDs > 0 && len(ask.IDs) > c.MaxIDs {
		http.Error(w, "want a list of ids that is not too long", http.StatusBadRequest)
		return
	}
	results := c.read(name, ask.IDs)
	time.Sleep(c.Latency)
	w.Header().Set("Content-Type", "application/json")
	if len(results) < len(ask.IDs) {
		w.WriteHeader(http.StatusMultiStatus)
	}
	_ = json.NewEncoder(w).Encode(map[string][]Record{"results": results}) // The caller may have gone.
}

// admit counts a call, and returns how long it is too early.
func (c *CRM) admit(name string) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	a, now := c.account(name), time.Now()
	a.usage.Calls++
	for len(a.recent) > 0 && now.Sub(a.recent[0]) >= c.Window {
		a.recent = a.recent[1:]
	}
	if c.Limit > 0 && len(a.recent) >= c.Limit {
		a.usage.Throttled++
		return c.Window - now.Sub(a.recent[0])
	}
	a.recent = append(a.recent, now)
	a.usage.Peak = max(a.usage.Peak, len(a.recent))
	return 0
}

func (c *CRM) read(name string, ids []string) []Record {
	c.mu.Lock()
	defer c.mu.Unlock()
	a := c.account(name)
	a.usage.IDs += len(ids)
	results := []Record{}
	for _, id := range slices.Backward(ids) {
		if version, ok := a.versions[id]; ok {
			results = append(results, Record{id, version})
		}
	}
	return results
}
