package batch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/concur"
)

// A place is one item of a batch: the callers that share it.
type place[In, Out any] []*caller[In, Out]

func (p place[In, Out]) answer(with result[Out]) {
	for _, c := range p {
		c.done <- with
	}
}

// A batch is the places of one flush.
type batch[In, Out any] struct {
	places []place[In, Out]
	// splits counts the spoiled batches that it came out of.
	splits int
}

func (b batch[In, Out]) fail(err error) {
	for _, p := range b.places {
		p.answer(result[Out]{err: err})
	}
}

// A part is what remains of a spoiled batch. No newcomer joins it.
type part[In, Out any] struct {
	callers []*caller[In, Out]
	splits  int
	since   time.Time
}

// A queue turns one key's callers into batches.
type queue[K comparable, In, Out any] struct {
	cfg    *Config[K, In, Out]
	key    K
	ctx    context.Context //nolint:containedctx // It belongs to all the callers, so one who leaves harms no other.
	cancel context.CancelFunc
	wake   chan struct{} // ends a linger
	slots  chan struct{} // holds a token for each flush; nil for no limit

	mu       *sync.Mutex
	callers  int
	parts    []part[In, Out] // go first
	waiting  []*caller[In, Out]
	serving  bool
	previous int // the size of the last batch
}

func newQueue[K comparable, In, Out any](
	ctx context.Context, cfg *Config[K, In, Out], key K, mu *sync.Mutex,
) *queue[K, In, Out] {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx)) //nolint:gosec // the last caller to leave cancels it
	q := &queue[K, In, Out]{
		cfg: cfg, key: key, ctx: ctx, cancel: cancel, mu: mu, wake: make(chan struct{}, 1), previous: 1,
	}
	if cfg.Parallel > 0 {
		q.slots = make(chan struct{}, cfg.Parallel)
	}
	return q
}

// add needs q.mu held.
func (q *queue[K, In, Out]) add(c *caller[In, Out]) {
	q.waiting = append(q.waiting, c)
	if !q.serving || len(q.waiting) == q.cfg.MaxItems {
		q.rouse()
	}
}

// rouse has the queue served now. It needs q.mu held.
func (q *queue[K, In, Out]) rouse() {
	if q.serving {
		concur.Offer(q.wake, struct{}{})
		return
	}
	q.serving = true
	go q.serve()
}

// serve starts flushes until the queue is empty.
func (q *queue[K, In, Out]) serve() {
	for {
		since, linger, ok := q.next()
		if !ok {
			return
		}
		if linger > 0 {
			select {
			case <-time.After(linger):
			case <-q.wake:
			case <-q.ctx.Done():
			}
			continue
		}
		if q.slots != nil {
			q.slots <- struct{}{}
		}
		flush, err := q.cfg.Admit(q.ctx, q.key, time.Since(since))
		if err != nil {
			for b := q.take(); len(b.places) > 0; b = q.take() {
				b.fail(err)
			}
			q.release()
			continue
		}
		go q.run(flush, q.take())
	}
}

func (q *queue[K, In, Out]) release() {
	if q.slots != nil {
		<-q.slots
	}
}

// next says since when the next batch has waited, and how much longer it
// should. With an empty queue it ends the serving.
func (q *queue[K, In, Out]) next() (since time.Time, linger time.Duration, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.parts) > 0 {
		return q.parts[0].since, 0, true
	}
	for len(q.waiting) > 0 && q.waiting[0].gone() != nil {
		q.waiting = q.waiting[1:]
	}
	if len(q.waiting) == 0 {
		q.serving = false
		return since, 0, false
	}
	since = q.waiting[0].since
	if len(q.waiting) < q.cfg.MaxItems {
		linger = min(time.Duration(q.previous)*q.cfg.Linger, q.cfg.MaxLinger) - time.Since(since)
	}
	return since, linger, true
}

// take removes the next batch from the queue. It is empty only if the queue is.
func (q *queue[K, In, Out]) take() batch[In, Out] {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.parts) > 0 {
		p := q.parts[0]
		q.parts = q.parts[1:]
		places, _ := q.fill(p.callers)
		if len(places) > 0 {
			return batch[In, Out]{places, p.splits}
		}
	}
	places, taken := q.fill(q.waiting)
	q.waiting = slices.Delete(q.waiting, 0, taken)
	q.previous = max(len(places), 1)
	return batch[In, Out]{places: places}
}

// fill gives places to the first of callers, and says how many it has dealt
// with. It needs q.mu held.
func (q *queue[K, In, Out]) fill(callers []*caller[In, Out]) (places []place[In, Out], taken int) {
	byID := map[string]int{}
	for i, c := range callers {
		if err := c.gone(); err != nil {
			c.done <- result[Out]{err: err}
			continue
		}
		var id string
		if q.cfg.ID != nil {
			id = q.cfg.ID(c.item)
		}
		at, shared := byID[id]
		switch {
		case shared:
			places[at] = append(places[at], c)
		case len(places) == q.cfg.MaxItems:
			return places, i
		default:
			if q.cfg.ID != nil {
				byID[id] = len(places)
			}
			places = append(places, place[In, Out]{c})
		}
		c.flushing = true
	}
	return places, len(callers)
}

// run flushes b, and answers or queues again each of its callers.
func (q *queue[K, In, Out]) run(flush Flush[In, Out], b batch[In, Out]) {
	defer q.release()
	if len(b.places) == 0 {
		return
	}
	items := make([]In, len(b.places))
	for i, p := range b.places {
		items[i] = p[0].item
	}
	outs, err := flush(q.ctx, items)
	if spoiled, ok := errors.AsType[*SpoiledError](err); ok {
		q.split(b, spoiled)
		return
	}
	if err != nil {
		b.fail(err)
		return
	}
	for i, p := range b.places {
		p.answer(result[Out]{out: outs[i]})
	}
}

// split queues b again without its culprit, or in halves if that is unknown.
func (q *queue[K, In, Out]) split(b batch[In, Out], spoiled *SpoiledError) {
	switch half := len(b.places) / 2; {
	case half == 0, q.cfg.MaxSplits > 0 && b.splits == q.cfg.MaxSplits:
		b.fail(spoiled.Err)
	case spoiled.Culprit == Unknown:
		q.again(b.places[:half], b.splits+1)
		q.again(b.places[half:], b.splits+1)
	default:
		b.places[spoiled.Culprit].answer(result[Out]{err: spoiled.Err})
		q.again(slices.Delete(b.places, spoiled.Culprit, spoiled.Culprit+1), b.splits+1)
	}
}

func (q *queue[K, In, Out]) again(places []place[In, Out], splits int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	p := part[In, Out]{callers: slices.Concat(places...), splits: splits, since: time.Now()}
	for _, c := range p.callers {
		c.flushing = false
	}
	q.parts = append(q.parts, p)
	q.rouse()
}
