package schedule

import (
	"container/heap"
	"time"
)

// An alarm is a value's entry in [alarms]. The zero value is not set.
type alarm struct {
	at int64 // in Unix nanoseconds, since millions may be set
	// index is one more than the value's place in the heap.
	index int32
}

func (a *alarm) entry() *alarm { return a }

// alarms is a heap of values, the one whose time comes soonest first.
type alarms[T interface{ entry() *alarm }] []T

// set sets value's alarm, or with the zero time clears it.
func (a *alarms[T]) set(value T, at time.Time) {
	entry := value.entry()
	switch {
	case at.IsZero() && entry.index > 0:
		heap.Remove(a, int(entry.index-1))
	case at.IsZero():
	case entry.index > 0:
		entry.at = at.UnixNano()
		heap.Fix(a, int(entry.index-1))
	default:
		entry.at = at.UnixNano()
		heap.Push(a, value)
	}
}

// next returns the soonest time, or the zero time.
func (a alarms[T]) next() time.Time {
	if len(a) == 0 {
		return time.Time{}
	}
	return time.Unix(0, a[0].entry().at)
}

// ringing reports whether the first value's time has come.
func (a alarms[T]) ringing(now time.Time) bool {
	return len(a) > 0 && a[0].entry().at <= now.UnixNano()
}

func (a alarms[T]) Len() int           { return len(a) }
func (a alarms[T]) Less(i, j int) bool { return a[i].entry().at < a[j].entry().at }

func (a alarms[T]) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].entry().index, a[j].entry().index = int32(i+1), int32(j+1)
}

func (a *alarms[T]) Push(value any) {
	*a = append(*a, value.(T))
	value.(T).entry().index = int32(len(*a))
}

func (a *alarms[T]) Pop() any {
	last := len(*a) - 1
	value := (*a)[last]
	value.entry().index = 0
	clear((*a)[last:])
	*a = (*a)[:last]
	return value
}

// soonest returns the earliest of the times that are set, or the zero time.
func soonest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
