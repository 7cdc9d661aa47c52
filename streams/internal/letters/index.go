package letters

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/share"
	"github.com/sluice/sluice/streams/internal/room"
)

const (
	// maxCached bounds an Index's memory: a letter takes 100 to 500 bytes.
	maxCached = 100_000
	// recountRest is how many times as long as a recount took the next one waits.
	recountRest = 10
)

// An Index finds and counts dead letters by their headers. It keeps the oldest
// ones in memory, up to a bound, and reads the others when they are asked for.
// It is safe for concurrent use.
type Index struct {
	queue *Queue
	limit int
	// view holds the one current view. Whoever takes it out refreshes it, and
	// the others wait their turn.
	view chan view
}

// A Count is some dead letters. Bytes is what they count for in the store's room.
type Count struct {
	Letters int
	Bytes   int64
}

// A view is the stream as of one refresh. A later view shares its memory, and
// changes none of it.
type view struct {
	created time.Time // the stream's
	// The stream held this many letters, through this sequence.
	letters, through uint64
	// cached has every letter through cachedThrough.
	cached        []Info
	cachedThrough uint64
	// tally counts letters beyond the cache too. Only a recount can tell which
	// of those are gone, so until then counted is more than letters.
	tally     map[share.Key]Count
	counted   uint64
	recountAt time.Time
}

// Index returns an index that is empty until it is first used.
func (q *Queue) Index() *Index {
	x := &Index{queue: q, limit: maxCached, view: make(chan view, 1)}
	x.view <- view{}
	return x
}

// Refresh takes in the letters that anyone has added or removed. While nothing
// changes, it costs one request. Every other method begins with it.
func (x *Index) Refresh(ctx context.Context) error {
	_, err := x.current(ctx)
	return err
}

// Tally counts the letters by namespace, flow and account. The caller must not
// change the result. Past the bound, it may be some seconds behind on removals.
func (x *Index) Tally(ctx context.Context) (map[share.Key]Count, error) {
	v, err := x.current(ctx)
	return v.tally, err
}

// Bytes is like Tally, for the sizes alone.
func (x *Index) Bytes(ctx context.Context) (map[share.Key]int64, error) {
	tally, err := x.Tally(ctx)
	bytes := make(map[share.Key]int64, len(tally))
	for owner, count := range tally {
		bytes[owner] = count.Bytes
	}
	return bytes, err
}

// Each visits the letters through a sequence, oldest first.
func (x *Index) Each(ctx context.Context, through uint64, visit func(Info) error) error {
	v, err := x.current(ctx)
	if err != nil {
		return err
	}
	visitAll := func(infos []Info) error {
		for _, info := range infos {
			if info.Sequence > through {
				break
			}
			if err := visit(info); err != nil {
				return err
			}
		}
		return nil
	}
	if err := visitAll(v.cached); err != nil {
		return err
	}
	const batchSize = 1000
	var batch []Info
	flush := func() error {
		if err := x.queue.regroup(ctx, batch); err != nil {
			return err
		}
		err := visitAll(batch)
		batch = batch[:0]
		return err
	}
	if err := x.queue.scan(ctx, v.cachedThrough+1, min(through, v.through), func(info Info) error {
		batch = append(batch, info)
		if len(batch) < batchSize {
			return nil
		}
		return flush()
	}); err != nil {
		return err
	}
	return flush()
}

func (x *Index) current(ctx context.Context) (view, error) {
	var v view
	select {
	case v = <-x.view:
	case <-ctx.Done():
		return v, context.Cause(ctx)
	}
	next, err := x.refreshed(ctx, v)
	if err != nil {
		x.view <- v
		return view{}, err
	}
	x.view <- next
	return next, nil
}

func (x *Index) refreshed(ctx context.Context, v view) (view, error) {
	info, err := x.queue.stream.Info(ctx)
	if err != nil {
		return v, err
	}
	state := info.State
	if !info.Created.Equal(v.created) || state.LastSeq < v.through {
		v = view{created: info.Created, tally: map[share.Key]Count{}}
	}
	if state.LastSeq == v.through && state.Msgs == v.letters && !v.recountDue() {
		return v, nil
	}
	v.letters, v.tally = state.Msgs, maps.Clone(v.tally)
	if err := x.extend(ctx, &v, state.LastSeq); err != nil || v.counted == v.letters {
		return v, err
	}
	if state.NumDeleted > 0 {
		info, err = x.queue.stream.InfoWithDeleted(ctx)
		if err != nil {
			return v, err
		}
	}
	v.prune(info.State)
	if v.recountDue() {
		err = x.recount(ctx, &v)
	}
	return v, err
}

// extend adds the letters that are new to v.
func (x *Index) extend(ctx context.Context, v *view, through uint64) error {
	known, caching := len(v.cached), v.cachedThrough == v.through
	if err := x.queue.scan(ctx, v.through+1, through, func(info Info) error {
		v.count(&info, +1)
		caching = caching && len(v.cached) < x.limit
		if caching {
			v.cached, v.cachedThrough = append(v.cached, info), info.Sequence
		}
		return nil
	}); err != nil {
		return err
	}
	v.through = through
	if caching {
		v.cachedThrough = through
	}
	return x.queue.regroup(ctx, v.cached[known:])
}

// recount reads the letters beyond the cache again, which also fills that up.
func (x *Index) recount(ctx context.Context, v *view) error {
	began, through := time.Now(), v.through
	v.tally, v.counted, v.through = map[share.Key]Count{}, 0, v.cachedThrough
	for i := range v.cached {
		v.count(&v.cached[i], +1)
	}
	err := x.extend(ctx, v, through)
	v.recountAt = time.Now().Add(recountRest * time.Since(began))
	return err
}

func (v *view) recountDue() bool {
	return v.counted != v.letters && v.cachedThrough < v.through && time.Now().After(v.recountAt)
}

// prune drops from the cache the letters that the stream no longer has.
func (v *view) prune(state jetstream.StreamState) {
	slices.Sort(state.Deleted)
	kept := make([]Info, 0, min(uint64(len(v.cached)), state.Msgs))
	for _, info := range v.cached {
		if _, deleted := slices.BinarySearch(state.Deleted, info.Sequence); deleted || info.Sequence < state.FirstSeq {
			v.count(&info, -1)
		} else {
			kept = append(kept, info)
		}
	}
	v.cached = kept
}

// count adds a letter to the tally, or with a sign of -1 takes it away.
func (v *view) count(info *Info, sign int) {
	owner := info.owner()
	count := v.tally[owner]
	count.Letters += sign
	count.Bytes += int64(sign) * (int64(info.Size) + room.ItemOverhead)
	v.tally[owner], v.counted = count, uint64(int(v.counted)+sign)
	if count.Letters == 0 {
		delete(v.tally, owner)
	}
}
