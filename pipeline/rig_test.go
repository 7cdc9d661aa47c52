package pipeline

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/pack"
)

// A rig runs a Worker on a fake clock, over a partition in memory. The tests
// in package streams and at the module's root run it on the real store.
type rig struct {
	t      *testing.T
	worker *Worker
	memory *memoryService
	yield  chan struct{}
	cancel context.CancelFunc
	done   chan error

	mu     sync.Mutex
	routes map[string][]Route // by pattern; no two may match one kind
	specs  map[string]FlowSpec
	flow   func(context.Context, *Invocation) (Progress, error)
	read   func(Object) (json.RawMessage, error)
	tries  []try
}

type try struct {
	flow, key string
	ids       []string
	record    string
	progress  string
	at        time.Time
	err       error
}

func (t try) String() string { return strings.Join(t.ids, "+") }

// inRig runs test with every kind routed to the flow "sync".
func inRig(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, specs: map[string]FlowSpec{}, memory: newMemoryService()}
		r.route(Target{Flow: "sync"})
		r.answer(func(*Invocation) error { return nil })
		r.start()
		defer r.kill()
		test(r)
	})
}

func (r *rig) start() {
	r.worker = NewWorker(WorkerConfig{Routes: r, Flows: r, Records: r, Invoker: r})
	r.yield, r.done = make(chan struct{}), make(chan error, 1)
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(r.t.Context())
	go func() { r.done <- r.worker.Work(ctx, r.memory, r.yield) }()
	synctest.Wait()
}

// kill ends the Worker as a lost lease does: nothing more reaches the store.
func (r *rig) kill() {
	r.memory = r.memory.successor(true)
	r.cancel()
	if err := <-r.done; err == nil {
		r.t.Error("the partition was released")
	}
}

func (r *rig) handOver() {
	close(r.yield)
	if err := <-r.done; err != nil {
		r.t.Fatal(err)
	}
	r.cancel()
	r.memory = r.memory.successor(false)
	r.start()
}

func (r *rig) route(target Target) {
	r.setRoutes(map[string][]Route{"*": {{Target: target}}})
}

func (r *rig) setRoutes(routes map[string][]Route) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.routes = routes
}

func (r *rig) answer(flow func(*Invocation) error) {
	r.setFlow(func(_ context.Context, inv *Invocation) (Progress, error) { return nil, flow(inv) })
}

func (r *rig) setFlow(flow func(context.Context, *Invocation) (Progress, error)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.flow = flow
}

func (r *rig) Resolve(_, eventKind string) ([]Route, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for pattern, routes := range r.routes {
		if pack.Match(pattern, eventKind) {
			return routes, nil
		}
	}
	return nil, ErrRouteNotDeclared
}

func (r *rig) Flow(_, name string) FlowSpec { return r.specs[name] }

func (r *rig) Read(_ context.Context, e *QueueEnvelope) (json.RawMessage, error) {
	return r.read(e.Object())
}

func (r *rig) Invoke(ctx context.Context, inv *Invocation) (Progress, error) {
	made := try{flow: inv.Flow, key: inv.IdempotencyKey("step"), record: string(inv.Record), progress: string(inv.Progress), at: time.Now()}
	for _, e := range inv.Events {
		made.ids = append(made.ids, e.ID)
	}
	r.mu.Lock()
	flow := r.flow
	r.mu.Unlock()
	progress, err := flow(ctx, inv)
	made.err = err
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tries = append(r.tries, made)
	return progress, err
}

// event makes an event from an id such as "a1": object a, first event.
func event(id string) QueueEnvelope {
	return QueueEnvelope{
		ID: id, Namespace: "crm", EventKind: "changed", ObjectKind: "contact", SourceID: strings.TrimRight(id, "0123456789"),
		ReceivedAt: time.Now(), Payload: fmt.Appendf(nil, `{"id":%q}`, id),
	}
}

// distinct makes n events, each of its own object.
func distinct(prefix string, n int, edit func(*QueueEnvelope)) []QueueEnvelope {
	events := make([]QueueEnvelope, n)
	for i := range events {
		if events[i] = event(fmt.Sprint(prefix, i, "-1")); edit != nil {
			edit(&events[i])
		}
	}
	return events
}

func (r *rig) send(ids ...string) {
	events := make([]QueueEnvelope, len(ids))
	for i, id := range ids {
		events[i] = event(id)
	}
	r.sendEvents(events...)
}

func (r *rig) sendEvents(events ...QueueEnvelope) {
	data := make([][]byte, len(events))
	for i := range events {
		data[i], _ = EncodeQueueEnvelope(nil, &events[i])
	}
	r.memory.store(data...)
	synctest.Wait()
}

// pass lets fake time go by.
func (r *rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) ended() []try {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.tries)
}

func (r *rig) successes() []try {
	return slices.DeleteFunc(r.ended(), func(t try) bool { return t.err != nil })
}

func (r *rig) want(what string, got any, want string) {
	r.t.Helper()
	if text := fmt.Sprint(got); text != want {
		r.t.Fatalf("%s: got %s, want %s", what, text, want)
	}
}

// memoryService stores each call at once.
type memoryService struct {
	mu          sync.Mutex
	events      [][]byte
	claimed     int
	arrived     chan struct{}
	restored    []*WorkItem
	interrupted bool
	failure     error // of Renew
	live        map[*WorkItem]*State
	notes       []*Note
	letters     []*DeadLetter
	syncStates  []*SyncState
}

func newMemoryService() *memoryService {
	return &memoryService{arrived: make(chan struct{}, 1), live: map[*WorkItem]*State{}}
}

func (m *memoryService) successor(interrupted bool) *memoryService {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := newMemoryService()
	next.events, next.claimed, next.interrupted = m.events, m.claimed, interrupted
	next.notes, next.letters = slices.Clone(m.notes), slices.Clone(m.letters)
	for _, old := range slices.SortedFunc(maps.Keys(m.live), func(a, b *WorkItem) int { return cmp.Compare(a.Sequence, b.Sequence) }) {
		item := &WorkItem{Sequence: old.Sequence, Object: old.Object, Class: old.Class, Received: old.Received, Size: old.Size}
		item.Restore(m.live[old])
		next.live[item], next.restored = m.live[old], append(next.restored, item)
	}
	return next
}

func (m *memoryService) store(data ...[]byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.events = append(m.events, data...)
	select {
	case m.arrived <- struct{}{}:
	default:
	}
}

func (m *memoryService) Claim(ctx context.Context, plan Planner) ([]*WorkItem, error) {
	if restored := m.restored; restored != nil {
		m.restored = nil
		return restored, nil
	}
	select {
	case <-m.arrived:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	var events []Event
	for ; m.claimed < len(m.events); m.claimed++ {
		events = append(events, Event{Sequence: uint64(m.claimed + 1), Data: m.events[m.claimed]})
	}
	items, err := plan(ctx, events)
	for _, item := range items {
		m.live[item] = nil
	}
	return items, err
}

func (m *memoryService) Load(_ context.Context, item *WorkItem) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if data := m.events[item.Sequence-1]; data != nil {
		return data, nil
	}
	return nil, ErrEventGone
}

func (m *memoryService) Renew(_ context.Context, item *WorkItem, state *State) error {
	if state != nil {
		m.Retry(item, state)
	}
	return m.failure
}

func (m *memoryService) Retry(item *WorkItem, state *State) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, live := m.live[item]; live {
		m.live[item] = state
	}
}

func (m *memoryService) Complete(items []*WorkItem, note *Note) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, item := range items {
		delete(m.live, item)
	}
	if note != nil {
		m.notes = append(m.notes, note)
	}
}

func (m *memoryService) Fail(items []*WorkItem, letter *DeadLetter) {
	m.Complete(items, nil)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.letters = append(m.letters, letter)
}

func (m *memoryService) WriteSyncState(state *SyncState) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.syncStates = append(m.syncStates, state)
}

func (m *memoryService) Interrupted() bool           { return m.interrupted }
func (*memoryService) Release(context.Context) error { return nil }

// dead lists the letters as id:reason:attempts.
func (m *memoryService) dead() (dead []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, letter := range m.letters {
		dead = append(dead, fmt.Sprintf("%s:%s:%d", letter.Envelope.ID, letter.Reason, letter.Attempts))
	}
	return dead
}

func (m *memoryService) outcomes() (outcomes []Outcome) {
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
