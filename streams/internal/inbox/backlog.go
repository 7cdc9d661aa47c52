package inbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"sync"

	"github.com/gammazero/deque"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/share"
)

// A backlog is what the reader has read and not yet moved, in a lane for each
// namespace. It does no I/O, and is safe for concurrent use.
//
// Past a namespace's share of the memory, its lane only notes where a message
// is, and that is fetched again in its turn. So the reader can go on to the
// others' input, however much of a flood lies before it.
type backlog struct {
	// These signal that an entry was added, that one was taken, and either.
	added, taken, changed chan struct{}

	mu           sync.Mutex
	lanes        map[string]*lane
	turns        share.Turns
	serving      string // whose turn it is; empty for nobody's
	memory, room *share.Ledger
	// read lists the messages that were read, and not yet given up for removal.
	read deque.Deque[uint64]
	last uint64
}

type lane struct {
	entries deque.Deque[entry]
	// unloaded counts the entries that have no content.
	unloaded int
	// trouble says why the first entry cannot be moved. A lane that has one is stuck.
	trouble error
}

// An entry is what one message has for one lane.
type entry struct {
	sequence uint64
	// room is its part of the inbox's, in bytes.
	room int64
	// shared says that the message is a frame with other namespaces' events too.
	shared bool
	// large says that it takes a while to load or to map.
	large bool
	// content is nil if the message must be fetched again.
	content *content
}

func newBacklog(memory, room int64) *backlog {
	return &backlog{
		added: make(chan struct{}, 1), taken: make(chan struct{}, 1), changed: make(chan struct{}, 1),
		lanes: map[string]*lane{}, memory: share.NewLedger(memory), room: share.NewLedger(room),
	}
}

// add takes in a message's entries, by lane.
func (b *backlog) add(sequence uint64, entries map[string]entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for name, e := range entries {
		l, key := b.lanes[name], share.Key{Namespace: name}
		if l == nil {
			l = &lane{}
			b.lanes[name] = l
		}
		// A shared frame is kept while its lane moves, or it would be fetched once for each lane.
		if l.trouble != nil || !e.shared && !b.memory.Admits(key) {
			e.content = nil
		}
		l.entries.PushBack(e)
		b.count(name, e, +1)
		if l.trouble == nil && name != b.serving {
			b.turns.Join(key)
		}
	}
	b.read.PushBack(sequence)
	b.last = sequence
	concur.Offer(b.added, struct{}{})
}

// count adds an entry to its lane's figures, or with -1 takes it out.
func (b *backlog) count(name string, e entry, sign int) {
	key := share.Key{Namespace: name}
	b.room.Add(key, int64(sign)*e.room)
	if e.content == nil {
		b.lanes[name].unloaded += sign
	} else {
		b.memory.Add(key, int64(sign)*e.content.size)
	}
	concur.Offer(b.changed, struct{}{})
}

// awaitMemory waits while all of the memory is taken.
func (b *backlog) awaitMemory(ctx context.Context) error {
	for b.memoryIsSpent() {
		select {
		case <-b.taken:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (b *backlog) memoryIsSpent() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.memory.Total() >= b.memory.Capacity()
}

// nextTurn returns the lane to take from, or false if none has anything. The
// last lane gets in line only now, behind those that came during its turn.
func (b *backlog) nextTurn() (name string, found bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if l := b.lanes[b.serving]; l != nil && l.trouble == nil {
		b.turns.Join(share.Key{Namespace: b.serving})
	}
	key, found := b.turns.Next()
	b.serving = key.Namespace
	return key.Namespace, found
}

// first returns a lane's oldest entry, or false if it has none.
func (b *backlog) first(name string) (entry, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := b.lanes[name]
	if l == nil {
		return entry{}, false
	}
	return l.entries.Front(), true
}

// takeFirst drops a lane's oldest entry.
func (b *backlog) takeFirst(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := b.lanes[name]
	b.count(name, l.entries.PopFront(), -1)
	if l.entries.Len() == 0 {
		delete(b.lanes, name)
	}
	concur.Offer(b.taken, struct{}{})
}

// setTrouble says why a lane is stuck, or with nil that it is not. A stuck lane
// holds no memory, and gets no turn until retryStuck.
func (b *backlog) setTrouble(name string, trouble error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := b.lanes[name]
	l.trouble = trouble
	for i := 0; trouble != nil && l.unloaded < l.entries.Len(); i++ {
		e := l.entries.At(i)
		b.count(name, e, -1)
		e.content = nil
		b.count(name, e, +1)
		l.entries.Set(i, e)
	}
	concur.Offer(b.taken, struct{}{})
}

// retryStuck gives each stuck lane a turn, and returns their troubles.
func (b *backlog) retryStuck() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	var troubles []error
	for _, name := range slices.Sorted(maps.Keys(b.lanes)) {
		if l := b.lanes[name]; l.trouble != nil {
			b.turns.Join(share.Key{Namespace: name})
			troubles = append(troubles, fmt.Errorf("%s: message %d: %w", name, l.entries.Front().sequence, l.trouble))
		}
	}
	return errors.Join(troubles[:min(len(troubles), maxTroubles)]...)
}

// maxTroubles is how many stuck lanes are named.
const maxTroubles = 3

// removable says what may leave the inbox if every entry that was taken is
// stored: all before a sequence, and some single messages that come after a
// stuck one. It names each of those once.
func (b *backlog) removable() (before uint64, singles []uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	before = b.last + 1
	moving := before
	var stuck []*lane
	for _, l := range b.lanes {
		before = min(before, l.entries.Front().sequence)
		if l.trouble == nil {
			moving = min(moving, l.entries.Front().sequence)
		} else {
			stuck = append(stuck, l)
		}
	}
	for b.read.Len() > 0 && b.read.Front() < moving {
		sequence := b.read.PopFront()
		if sequence > before && !slices.ContainsFunc(stuck, func(l *lane) bool { return l.has(sequence) }) {
			singles = append(singles, sequence)
		}
	}
	return before, singles
}

func (l *lane) has(sequence uint64) bool {
	i := sort.Search(l.entries.Len(), func(i int) bool { return l.entries.At(i).sequence >= sequence })
	return i < l.entries.Len() && l.entries.At(i).sequence == sequence
}

// notice names the namespaces that are past their shares.
func (b *backlog) notice() (n notice) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for name, l := range b.lanes {
		key := share.Key{Namespace: name}
		if l.unloaded > 0 || !b.memory.Admits(key) {
			n.Slowed = append(n.Slowed, name)
		}
		if !b.room.Admits(key) {
			n.Full = append(n.Full, name)
		}
	}
	slices.Sort(n.Slowed)
	slices.Sort(n.Full)
	return n
}
