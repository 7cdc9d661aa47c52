package stats

import (
	"sync"
	"time"
)

// rateSeconds is how many whole seconds a rate is averaged over.
const rateSeconds = 5

// A Count is how often something has happened since the process started.
type Count struct {
	Total uint64 `json:"total"`
	// Rate is a second's share of the last five.
	Rate float64   `json:"rate"`
	Last time.Time `json:"last,omitzero"`
}

// Add adds other to c.
func (c *Count) Add(other Count) {
	c.Total, c.Rate = c.Total+other.Total, c.Rate+other.Rate
	if other.Last.After(c.Last) {
		c.Last = other.Last
	}
}

// A Row is one key's count.
type Row[K any] struct {
	Key K `json:"key"`
	Count
}

// A key says how it is kept in a counter.
type key[K any] interface {
	comparable
	// owned returns a copy that shares no memory with an event.
	owned() K
	// folded returns the key with [Other] for the part that senders choose.
	folded() K
}

// A counter counts by key. Once it has limit keys, further ones are folded.
type counter[K key[K]] struct {
	limit int

	mu    sync.Mutex
	cells map[K]*cell
}

type cell struct {
	total  uint64
	second int64 // of the latest addition
	recent [rateSeconds + 1]uint64
}

func newCounter[K key[K]](limit int) *counter[K] {
	return &counter[K]{limit: limit, cells: map[K]*cell{}}
}

func (c *counter[K]) add(k K, n int, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := c.cells[k]
	if found == nil && len(c.cells) >= c.limit {
		k = k.folded()
		found = c.cells[k]
	}
	if found == nil {
		found = &cell{}
		c.cells[k.owned()] = found
	}
	found.add(uint64(n), now.Unix())
}

func (c *cell) add(n uint64, second int64) {
	for s := max(c.second+1, second-rateSeconds); s <= second; s++ {
		*c.slot(s) = 0
	}
	c.second = max(c.second, second)
	*c.slot(c.second) += n
	c.total += n
}

func (c *cell) slot(second int64) *uint64 { return &c.recent[uint64(second)%uint64(len(c.recent))] }

func (c *counter[K]) rows(now time.Time) []Row[K] {
	c.mu.Lock()
	defer c.mu.Unlock()
	rows := make([]Row[K], 0, len(c.cells))
	for k, found := range c.cells {
		var recent uint64
		for s := max(now.Unix(), found.second) - rateSeconds; s < now.Unix() && s <= found.second; s++ {
			recent += *found.slot(s)
		}
		rows = append(rows, Row[K]{k, Count{found.total, float64(recent) / rateSeconds, time.Unix(found.second, 0)}})
	}
	return rows
}
