package batch_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/internal/outbound/batch"
)

func TestMain(m *testing.M) { leak.Check(m) }

type (
	config = batch.Config[string, int, int]
	flush  = batch.Flush[int, int]
)

var errNegative = errors.New("negative")

func newBatcher(cfg config, f flush) *batch.Batcher[string, int, int] {
	cfg.Admit = func(context.Context, string, time.Duration) (flush, error) { return f, nil }
	return batch.New(cfg)
}

// double takes a second. A negative item spoils its batch.
func double(items []int, nameCulprit bool) ([]int, error) {
	time.Sleep(time.Second)
	outs := make([]int, len(items))
	for i, item := range items {
		switch {
		case item < 0 && nameCulprit:
			return nil, &batch.SpoiledError{Culprit: i, Err: errNegative}
		case item < 0:
			return nil, &batch.SpoiledError{Culprit: batch.Unknown, Err: errNegative}
		}
		outs[i] = 2 * item
	}
	return outs, nil
}

func TestEachCallerGetsItsOwnResultAndOneWhoLeavesHasNoEffect(t *testing.T) {
	seconds := func(most int) *rapid.Generator[time.Duration] {
		return rapid.Map(rapid.IntRange(0, most), func(n int) time.Duration { return time.Duration(n) * time.Second })
	}
	rapid.Check(t, func(rt *rapid.T) {
		cfg := config{
			MaxItems: rapid.IntRange(1, 8).Draw(rt, "size"), Parallel: rapid.IntRange(0, 2).Draw(rt, "parallel"),
			Linger: seconds(1).Draw(rt, "linger"), MaxLinger: 2 * time.Second,
		}
		nameCulprit := rapid.Bool().Draw(rt, "nameCulprit")
		rapid.SyncTest(rt, func(rt *rapid.T) {
			var effects sync.Map
			var flushes atomic.Int64
			b := newBatcher(cfg, func(_ context.Context, items []int) ([]int, error) {
				running := flushes.Add(1)
				defer flushes.Add(-1)
				if len(items) > cfg.MaxItems || cfg.Parallel > 0 && running > int64(cfg.Parallel) {
					rt.Errorf("%d flushes at once, one of %d items", running, len(items))
				}
				outs, err := double(items, nameCulprit)
				for _, out := range outs {
					if _, twice := effects.Swap(out/2, true); twice {
						rt.Errorf("%d took effect twice", out/2)
					}
				}
				return outs, err
			})
			var callers sync.WaitGroup
			var left sync.Map
			for i := range rapid.IntRange(1, 30).Draw(rt, "callers") {
				item := (i + 1) * rapid.SampledFrom([]int{1, 1, 1, -1}).Draw(rt, "sign")
				start, patience := seconds(3).Draw(rt, "start"), seconds(20).Draw(rt, "patience")
				callers.Go(func() {
					time.Sleep(start)
					ctx, cancel := context.WithTimeout(rt.Context(), patience)
					defer cancel()
					switch out, err := b.Do(ctx, "key", item); {
					case errors.Is(err, context.DeadlineExceeded):
						left.Store(item, true)
					case item < 0 && !errors.Is(err, errNegative), item > 0 && (err != nil || out != 2*item):
						rt.Errorf("%d gave %d, %v", item, out, err)
					}
				})
			}
			callers.Wait()
			time.Sleep(time.Minute)
			for item := range left.Range {
				if _, ok := effects.Load(item); ok {
					rt.Errorf("%d took effect, though its caller was told otherwise", item)
				}
			}
		})
	})
}

// doAll does the items at once, and returns how many failed.
func doAll(t *testing.T, b *batch.Batcher[string, int, int], items ...int) int64 {
	var callers sync.WaitGroup
	var failed atomic.Int64
	for _, item := range items {
		callers.Go(func() {
			if _, err := b.Do(t.Context(), "key", item); err != nil {
				failed.Add(1)
			}
		})
		synctest.Wait()
	}
	callers.Wait()
	return failed.Load()
}

func TestSplittingCostsFewFlushes(t *testing.T) {
	oneBad := []int{1, 2, 3, 4, 5, -6, 7, 8}
	for name, c := range map[string]struct {
		cfg             config
		nameCulprit     bool
		items           []int
		flushes, failed int64
	}{
		"halves":          {items: oneBad, flushes: 7, failed: 1},
		"a named culprit": {nameCulprit: true, items: oneBad, flushes: 2, failed: 1},
		"a bound":         {config{MaxSplits: 1}, true, []int{-1, -2, -3, -4, 5}, 2, 5},
		"shared places":   {config{ID: strconv.Itoa}, true, slices.Repeat([]int{1, -2}, 3), 2, 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			c.cfg.MaxItems, c.cfg.Linger, c.cfg.MaxLinger = 8, time.Second, time.Second
			var flushes atomic.Int64
			b := newBatcher(c.cfg, func(_ context.Context, items []int) ([]int, error) {
				flushes.Add(1)
				return double(items, c.nameCulprit)
			})
			if failed := doAll(t, b, c.items...); failed != c.failed || flushes.Load() != c.flushes {
				t.Errorf(
					"%s: %d failed in %d flushes, want %d in %d",
					name,
					failed,
					flushes.Load(),
					c.failed,
					c.flushes,
				)
			}
		})
	}
}

func TestAHarmlessFlushEndsWithItsLastCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBatcher(config{MaxItems: 1, Harmless: true}, func(ctx context.Context, _ []int) ([]int, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := b.Do(ctx, "key", 1); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}
