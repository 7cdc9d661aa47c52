package peer

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/streams"
)

const (
	// answerWithin is how long a process has for a quick question, and
	// secondChance how long if it was silent the time before.
	answerWithin, secondChance = 2 * time.Second, 150 * time.Millisecond
	// No roster lists flowrunners, so a new one has this long to be heard first.
	strangerChance = 25 * time.Millisecond
)

// A Roster lists the processes that hold leases, and so must answer.
type Roster interface {
	Replicas(ctx context.Context) ([]streams.Replica, error)
}

// A Gatherer puts questions to all processes. It is safe for concurrent use.
type Gatherer struct {
	nc     *nats.Conn
	name   string
	roster Roster

	mu sync.Mutex
	// answered says of each process whether it answered the last question to all.
	answered map[string]bool
}

// NewGatherer returns a Gatherer for the process that has this name in the rosters.
func NewGatherer(nc *nats.Conn, name string, roster Roster) *Gatherer {
	return &Gatherer{nc: nc, name: name, roster: roster}
}

// Gathered is what came of a question.
type Gathered[T any] struct {
	// Answers are in the order of the processes' names.
	Answers []T
	Roster  []streams.Replica
	// Silent names the members of the rosters that gave no answer.
	Silent []string
}

// Gather asks q of every process. It fails if one answers with an error.
func (q Question[In, Out]) Gather(ctx context.Context, g *Gatherer, body In) (Gathered[Out], error) {
	roster, err := g.roster.Replicas(ctx)
	if err != nil {
		return Gathered[Out]{}, err
	}
	members := []string{g.name}
	for _, replica := range roster {
		if !q.Dispatchers || replica.Role == api.RoleDispatch {
			members = append(members, replica.Name)
		}
	}
	slices.Sort(members)
	members = slices.Compact(members)

	answers, err := g.ask(ctx, q.Name, body, g.waits(members, !q.Dispatchers, q.Within))
	if err != nil {
		return Gathered[Out]{}, err
	}
	all := Gathered[Out]{Roster: roster}
	all.Silent = slices.DeleteFunc(members, func(name string) bool { return answers[name] != nil })
	if !q.Dispatchers {
		g.remember(answers, all.Silent)
	}
	for _, name := range slices.Sorted(maps.Keys(answers)) {
		answer, err := decode[Out]("its answer", answers[name])
		if err != nil {
			return all, fmt.Errorf("%s: %w", name, err)
		}
		all.Answers = append(all.Answers, answer)
	}
	return all, nil
}

// waits returns how long to wait for each process. The name "" stands for strangers.
func (g *Gatherer) waits(members []string, others bool, within time.Duration) map[string]time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	waits := map[string]time.Duration{}
	if others {
		waits[""] = strangerChance
		for name, answered := range g.answered {
			if answered {
				waits[name] = secondChance // it may have left in good order
			}
		}
	}
	for _, name := range members {
		if answered, known := g.answered[name]; known && !answered {
			waits[name] = max(within, secondChance)
		} else {
			waits[name] = max(within, answerWithin)
		}
	}
	return waits
}

func (g *Gatherer) remember(answers map[string][]byte, silent []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.answered = map[string]bool{}
	for name := range answers {
		g.answered[name] = true
	}
	for _, name := range silent {
		g.answered[name] = false
	}
}

// ask returns the answers that come while any process is still waited for.
func (g *Gatherer) ask(
	ctx context.Context, question string, body any, waits map[string]time.Duration,
) (map[string][]byte, error) {
	data, err := json.Marshal(message[any]{Version: version, Value: body})
	if err != nil {
		return nil, err
	}
	inbox, err := g.nc.SubscribeSync(g.nc.NewInbox())
	if err != nil {
		return nil, err
	}
	defer func() { _ = inbox.Unsubscribe() }() // it fails only if the connection is closed
	if err := g.nc.PublishRequest(subjectPrefix+question, inbox.Subject, data); err != nil {
		return nil, err
	}
	answers, partial := map[string][]byte{}, map[string][]byte{}
	for asked := time.Now(); len(waits) > 0; {
		longest := slices.Max(slices.Collect(maps.Values(waits)))
		waiting, cancel := context.WithDeadline(ctx, asked.Add(longest))
		m, err := inbox.NextMsgWithContext(waiting)
		cancel()
		if err != nil {
			break
		}
		name := m.Header.Get(nameHeader)
		partial[name] = append(partial[name], m.Data...)
		if m.Header.Get(moreHeader) == "" {
			answers[name] = partial[name]
			delete(waits, name)
		}
	}
	return answers, context.Cause(ctx)
}
