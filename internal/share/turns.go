package share

import "github.com/gammazero/deque"

// Turns is a line of holders. Namespaces take turns, within each its flows, and
// within each of those its accounts, so having many of one gains nothing over
// the level above. The zero value is an empty line.
type Turns struct {
	namespaces deque.Deque[string]
	flows      map[string]*deque.Deque[Key] // by namespace
	accounts   map[Key]*deque.Deque[Key]    // by flow
	waiting    map[Key]struct{}
}

// Len returns how many holders are in line.
func (t *Turns) Len() int { return len(t.waiting) }

// Join puts key at the end of the line, unless it is in it.
func (t *Turns) Join(key Key) {
	if _, inLine := t.waiting[key]; inLine {
		return
	}
	if t.waiting == nil {
		t.flows, t.accounts, t.waiting = map[string]*deque.Deque[Key]{}, map[Key]*deque.Deque[Key]{}, map[Key]struct{}{}
	}
	t.waiting[key] = struct{}{}
	flow := Key{Namespace: key.Namespace, Flow: key.Flow}
	if t.flows[key.Namespace] == nil {
		t.flows[key.Namespace] = new(deque.Deque[Key])
		t.namespaces.PushBack(key.Namespace)
	}
	if t.accounts[flow] == nil {
		t.accounts[flow] = new(deque.Deque[Key])
		t.flows[key.Namespace].PushBack(flow)
	}
	t.accounts[flow].PushBack(key)
}

// Next takes from the line the holder whose turn it is. It reports false if the
// line is empty. A holder that wants more joins again.
func (t *Turns) Next() (Key, bool) {
	if t.Len() == 0 {
		return Key{}, false
	}
	namespace := t.namespaces.PopFront()
	flows := t.flows[namespace]
	flow := flows.PopFront()
	accounts := t.accounts[flow]
	key := accounts.PopFront()
	delete(t.waiting, key)

	if accounts.Len() > 0 {
		flows.PushBack(flow)
	} else {
		delete(t.accounts, flow)
	}
	if flows.Len() > 0 {
		t.namespaces.PushBack(namespace)
	} else {
		delete(t.flows, namespace)
	}
	return key, true
}
