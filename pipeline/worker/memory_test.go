package worker

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/pipeline"
)

// checkpointEvery is as in the real store.
const checkpointEvery = 250 * time.Millisecond

// memoryService is a partition in memory. Like the real one it stores its changes
// a few times a second, so a crash loses the last of them.
type memoryService struct {
	mu          sync.Mutex
	events      [][]byte
	arrived     chan struct{}
	restored    []*pipeline.WorkItem
	interrupted bool
	failure     error // of Renew
	// claimedSize is added to each WorkItem's size, which spares a test the memory.
	claimedSize int

	journal
	// onDisk is the journal as of the last checkpoint before changedAt.
	onDisk    journal
	changedAt time.Time
}

type journal struct {
	claimed    int
	live       map[*pipeline.WorkItem]*pipeline.State
	notes      []*pipeline.Note
	letters    []*pipeline.DeadLetter
	syncStates []*pipeline.SyncState
}

func newMemoryService() *memoryService {
	live := map[*pipeline.WorkItem]*pipeline.State{}
	return &memoryService{arrived: make(chan struct{}, 1), journal: journal{live: live}}
}

// change locks m, after any checkpoint that has come due.
func (m *memoryService) change() (unlock func()) {
	m.mu.Lock()
	now := time.Now().Truncate(checkpointEvery)
	if now.After(m.changedAt) {
		m.checkpoint()
	}
	m.changedAt = now
	return m.mu.Unlock
}

func (m *memoryService) checkpoint() {
	m.onDisk = m.journal
	m.onDisk.live = maps.Clone(m.live)
}

// successor is what the next holder finds.
func (m *memoryService) successor(interrupted bool) *memoryService {
	defer m.change()()
	next := newMemoryService()
	next.events, next.claimed, next.interrupted = slices.Clone(m.events), m.onDisk.claimed, interrupted
	next.notes, next.letters = slices.Clone(m.onDisk.notes), slices.Clone(m.onDisk.letters)
	bySequence := func(a, b *pipeline.WorkItem) int { return cmp.Compare(a.Sequence, b.Sequence) }
	for _, old := range slices.SortedFunc(maps.Keys(m.onDisk.live), bySequence) {
		item := &pipeline.WorkItem{
			Sequence: old.Sequence, Object: old.Object, Class: old.Class, Received: old.Received, Size: old.Size,
			State: m.onDisk.live[old],
		}
		next.live[item], next.restored = item.State, append(next.restored, item)
	}
	next.store()
	return next
}

func (m *memoryService) store(data ...[]byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.events = append(m.events, data...)
	concur.Offer(m.arrived, struct{}{})
}

func (m *memoryService) Claim(ctx context.Context, plan pipeline.Planner) ([]*pipeline.WorkItem, error) {
	if restored := m.restored; restored != nil {
		m.restored = nil
		return restored, nil
	}
	select {
	case <-m.arrived:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer m.change()()
	var events []pipeline.Event
	for ; m.claimed < len(m.events); m.claimed++ {
		events = append(events, pipeline.Event{Sequence: uint64(m.claimed + 1), Data: m.events[m.claimed]})
	}
	items, err := plan(ctx, events)
	for _, item := range items {
		item.Size += int32(m.claimedSize)
		m.live[item] = nil
	}
	return items, err
}

func (m *memoryService) Load(_ context.Context, item *pipeline.WorkItem) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if data := m.events[item.Sequence-1]; data != nil {
		return data, nil
	}
	return nil, pipeline.ErrEventGone
}

func (m *memoryService) Renew(ctx context.Context, item *pipeline.WorkItem, state *pipeline.State) error {
	if state != nil {
		m.Retry(item, state)
		_ = m.Flush(ctx)
	}
	return m.failure
}

func (m *memoryService) Retry(item *pipeline.WorkItem, state *pipeline.State) {
	m.Fork(item, state, nil)
}

func (m *memoryService) Fork(item *pipeline.WorkItem, state *pipeline.State, more []*pipeline.WorkItem) {
	defer m.change()()
	if _, live := m.live[item]; !live {
		return
	}
	m.live[item] = state
	for _, fork := range more {
		m.live[fork] = nil
	}
}

func (m *memoryService) Complete(items []*pipeline.WorkItem, note *pipeline.Note) {
	defer m.change()()
	for _, item := range items {
		delete(m.live, item)
	}
	if note != nil {
		m.notes = append(m.notes, note)
	}
}

func (m *memoryService) Fail(items []*pipeline.WorkItem, letter *pipeline.DeadLetter) {
	defer m.change()()
	for _, item := range items {
		delete(m.live, item)
	}
	m.letters = append(m.letters, letter)
}

func (m *memoryService) WriteSyncState(state *pipeline.SyncState) {
	defer m.change()()
	m.syncStates = append(m.syncStates, state)
}

func (m *memoryService) Interrupted() bool { return m.interrupted }

func (m *memoryService) Release(ctx context.Context) error { return m.Flush(ctx) }

func (m *memoryService) Flush(context.Context) error {
	defer m.change()()
	m.checkpoint()
	return nil
}

// dead lists the letters as id:reason:attempts.
func (m *memoryService) dead() (dead []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, letter := range m.letters {
		dead = append(dead, fmt.Sprintf("%s:%s:%d", letter.Envelope.ID, letter.Reason, letter.Attempts))
	}
	return dead
}

func (m *memoryService) outcomes() (outcomes []pipeline.Outcome) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, note := range m.notes {
		outcomes = append(outcomes, note.Outcome)
	}
	return outcomes
}

func (m *memoryService) unfinished() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.live)
}
