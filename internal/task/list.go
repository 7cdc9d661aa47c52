package task

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// A List is the unfinished tasks of one kind, in all partitions. Reading it costs
// one request, and one more for each task that has changed. It is safe for
// concurrent use.
type List struct {
	board *Board
	kind  string

	mu     sync.Mutex
	latest listing
}

// A listing is never changed once it is shared.
type listing struct {
	tasks    map[ID]Task
	revision uint64
	readAt   time.Time
}

// List returns the list of a kind.
func (b *Board) List(kind string) *List { return &List{board: b, kind: kind} }

// Unfinished returns the tasks that are waiting or running, by name.
func (l *List) Unfinished(ctx context.Context) ([]Task, error) {
	l.mu.Lock()
	last := l.latest
	l.mu.Unlock()

	next := listing{tasks: map[ID]Task{}, readAt: time.Now()}
	// After too long, a task may have ended and been forgotten unseen.
	if time.Since(last.readAt) < keepFor/2 {
		maps.Copy(next.tasks, last.tasks)
		next.revision = last.revision
	}
	var err error
	next.revision, err = l.board.changes(ctx, l.kind+".*.*", next.revision, func(r *record) {
		if r.Ended() {
			delete(next.tasks, r.ID)
		} else {
			next.tasks[r.ID] = r.Task
		}
	})
	if err != nil {
		return nil, err
	}

	l.mu.Lock()
	l.latest = next // if that is a step back, the next reading makes up for it
	l.mu.Unlock()
	return slices.SortedFunc(maps.Values(next.tasks), func(a, b Task) int { return cmp.Compare(a.Name, b.Name) }), nil
}
