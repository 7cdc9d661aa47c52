package health

import (
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"
)

// A Queue is a partition, by its number, or [Inbox].
type Queue int

// Inbox is the queue of input that has not yet become events.
const Inbox Queue = -1

// Heads follows the oldest waiting message of each queue, as the server sees it.
// A queue moves if its head changes, however long it is and however old that
// head. The zero value is ready, and safe for concurrent use.
type Heads struct {
	mu       sync.Mutex
	heads    map[Queue]head
	observed time.Time
}

type head struct {
	id    uint64
	since time.Time
}

// Observe takes, for each queue that is not empty, any number that tells its
// head from the messages behind it.
func (h *Heads) Observe(ids map[Queue]uint64, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	heads := make(map[Queue]head, len(ids))
	for queue, id := range ids {
		heads[queue] = head{id, now}
		if earlier, known := h.heads[queue]; known && earlier.id == id {
			heads[queue] = earlier
		}
	}
	h.heads, h.observed = heads, now
}

// Still returns for how long each queue that is not empty was seen to keep its head.
func (h *Heads) Still() map[Queue]time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	still := make(map[Queue]time.Duration, len(h.heads))
	for queue, head := range h.heads {
		still[queue] = h.observed.Sub(head.since)
	}
	return still
}

func findInQueues(facts *Facts) (findings []Finding) {
	var partitions []string
	var longest time.Duration
	for _, queue := range slices.Sorted(maps.Keys(facts.Still)) {
		switch still := facts.Still[queue]; {
		case still < StuckAfter:
		case queue == Inbox:
			findings = append(findings,
				found(Failed, KindInbox, "the inbox is stuck: its oldest input has not been read for %v", seconds(still)))
		default:
			partitions, longest = append(partitions, strconv.Itoa(int(queue))), max(longest, still)
		}
	}
	if len(partitions) > 0 {
		const mostListed = 12
		findings = append(findings, found(Failed, KindPartition, "events are stuck in %s (%s): none has been claimed for %v",
			counted(len(partitions), "partition"), listed(partitions, mostListed, ", "), seconds(longest)))
	}
	return findings
}
