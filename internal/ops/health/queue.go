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

// A Head is the oldest waiting message of a queue, as the server sees it.
type Head struct {
	Sequence uint64
	Age      time.Duration
}

// trustAgeAfter is time enough for a queue that moves to show it.
const trustAgeAfter = 3 * time.Second

// Heads follows the queues. One moves if its head changes, however long it is
// and however old that head. The zero value is ready, and safe for concurrent use.
type Heads struct {
	mu       sync.Mutex
	heads    map[Queue]sighting
	observed time.Time
}

type sighting struct {
	sequence uint64
	since    time.Time
	// unwatched is the age of a head that was there when the watch began. It
	// counts once the head stays, so that a restart does not make a stall new.
	unwatched time.Duration
}

// Observe takes the head of each queue that is not empty.
func (h *Heads) Observe(heads map[Queue]Head, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	seen := make(map[Queue]sighting, len(heads))
	for queue, head := range heads {
		switch earlier, known := h.heads[queue]; {
		case known && earlier.sequence == head.Sequence:
			seen[queue] = earlier
		case h.observed.IsZero():
			seen[queue] = sighting{head.Sequence, now, max(head.Age, 0)}
		default:
			seen[queue] = sighting{head.Sequence, now, 0}
		}
	}
	h.heads, h.observed = seen, now
}

// Still returns for how long each queue that is not empty has kept its head.
func (h *Heads) Still() map[Queue]time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	still := make(map[Queue]time.Duration, len(h.heads))
	for queue, head := range h.heads {
		still[queue] = h.observed.Sub(head.since)
		if still[queue] >= trustAgeAfter {
			still[queue] += head.unwatched
		}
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
			const text = "the inbox is stuck: its oldest input has not been read for %v"
			findings = append(findings, found(Failed, KindInbox, text, seconds(still)))
		default:
			partitions, longest = append(partitions, strconv.Itoa(int(queue))), max(longest, still)
		}
	}
	if len(partitions) > 0 {
		const mostListed, text = 12, "events are stuck in %s (%s): none has been claimed for %v"
		findings = append(findings, found(Failed, KindPartition, text,
			counted(len(partitions), "partition"), listed(partitions, mostListed, ", "), seconds(longest)))
	}
	return findings
}
