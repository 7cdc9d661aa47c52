package control

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/streams"
)

const (
	// answerWithin is how long a process has for a quick question, and
	// secondChance how long if it was silent the time before.
	answerWithin, secondChance = 2 * time.Second, 150 * time.Millisecond
	// No roster lists flowrunners, so a new one has this long to be heard first.
	strangerChance = 25 * time.Millisecond
)

// A census remembers whether each process answered the last question to all.
type census struct {
	mu       sync.Mutex
	answered map[string]bool
}

// A question is put to every process. Only some may be waited for.
type question struct {
	subject string
	body    any
	// dispatchers says that the others' answers are of no use.
	dispatchers bool
	// within replaces answerWithin.
	within time.Duration
}

// A gathering is the answers to a question, in the order of the processes' names.
type gathering[T any] struct {
	answers []T
	roster  []streams.Replica
	// silent names the members of the rosters that gave no answer.
	silent []string
}

func gather[T any](ctx context.Context, s *Service, q question) (g gathering[T], err error) {
	if g.roster, err = s.Store.Replicas(ctx); err != nil {
		return g, err
	}
	members := []string{s.Name}
	for _, replica := range g.roster {
		if !q.dispatchers || replica.Role == RoleDispatch {
			members = append(members, replica.Name)
		}
	}
	answers, err := s.ask(ctx, q, s.census.awaited(q, members))
	if err != nil {
		return g, err
	}
	slices.Sort(members)
	g.silent = slices.DeleteFunc(slices.Compact(members), func(name string) bool { return answers[name] != nil })
	if !q.dispatchers {
		s.census.record(answers, g.silent)
	}
	for _, name := range slices.Sorted(maps.Keys(answers)) {
		answer, err := readPeerMessage[T]("its answer", answers[name])
		if err != nil {
			return g, fmt.Errorf("%s: %w", name, err)
		}
		g.answers = append(g.answers, answer)
	}
	return g, nil
}

// awaited returns how long to wait for each process. The name "" stands for strangers.
func (c *census) awaited(q question, members []string) map[string]time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	waits := map[string]time.Duration{}
	if !q.dispatchers {
		waits[""] = strangerChance
		for name, answered := range c.answered {
			if answered {
				waits[name] = secondChance // it may have left in good order
			}
		}
	}
	for _, name := range members {
		if answered, known := c.answered[name]; known && !answered {
			waits[name] = max(q.within, secondChance)
		} else {
			waits[name] = max(q.within, answerWithin)
		}
	}
	return waits
}

func (c *census) record(answers map[string][]byte, silent []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answered = map[string]bool{}
	for name := range answers {
		c.answered[name] = true
	}
	for _, name := range silent {
		c.answered[name] = false
	}
}

// ask returns the answers that come while any process is still awaited.
func (s *Service) ask(ctx context.Context, q question, awaited map[string]time.Duration) (map[string][]byte, error) {
	nc := s.Store.Conn()
	body, err := json.Marshal(peerMessage[any]{Version: peerVersion, Value: q.body})
	if err != nil {
		return nil, err
	}
	inbox, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return nil, err
	}
	defer func() { _ = inbox.Unsubscribe() }() // it fails only if the connection is closed
	if err := nc.PublishRequest(peerPrefix+q.subject, inbox.Subject, body); err != nil {
		return nil, err
	}
	answers, partial := map[string][]byte{}, map[string][]byte{}
	for asked := time.Now(); len(awaited) > 0; {
		waiting, cancel := context.WithDeadline(ctx, asked.Add(slices.Max(slices.Collect(maps.Values(awaited)))))
		m, err := inbox.NextMsgWithContext(waiting)
		if cancel(); err != nil {
			break
		}
		name := m.Header.Get(nameHeader)
		if partial[name] = append(partial[name], m.Data...); m.Header.Get(moreHeader) == "" {
			answers[name] = partial[name]
			delete(awaited, name)
		}
	}
	return answers, context.Cause(ctx)
}
