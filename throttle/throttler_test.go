package throttle_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/throttle"
)

func fixed(limits ...throttle.Limit) throttle.LimitProvider {
	return throttle.LimitProviderFunc(func(_, _ string) []throttle.Limit { return limits })
}

func limit(calls int, per time.Duration) throttle.Limit {
	return throttle.Limit{Calls: calls, Per: per}
}

// peak returns the most calls within any window.
func peak(calls []time.Time, window time.Duration) (most int) {
	slices.SortFunc(calls, time.Time.Compare)
	first := 0
	for i, at := range calls {
		for at.Sub(calls[first]) >= window {
			first++
		}
		most = max(most, i-first+1)
	}
	return most
}

func reserve(t *testing.T, throttler *throttle.Throttler, call throttle.Call) (time.Duration, func()) {
	t.Helper()
	wait, release, err := throttler.Reserve(t.Context(), call)
	if err != nil {
		t.Fatal(err)
	}
	return wait, release
}

// saturate makes n calls as soon as they are allowed, and returns their times.
func saturate(t *testing.T, throttler *throttle.Throttler, n int) (calls []time.Time) {
	t.Helper()
	for range n {
		if err := throttler.Wait(t.Context(), throttle.Call{}); err != nil {
			t.Fatal(err)
		}
		calls = append(calls, time.Now())
	}
	return calls
}

func TestNoWindowEverPassesItsLimit(t *testing.T) {
	periods := []time.Duration{time.Second, 10 * time.Second, time.Minute, time.Hour}
	rapid.Check(t, func(rt *rapid.T) {
		var limits []throttle.Limit
		smallest := 1000
		for _, per := range rapid.SliceOfNDistinct(rapid.SampledFrom(periods), 1, 3, rapid.ID).Draw(rt, "periods") {
			limits = append(limits, limit(rapid.IntRange(1, 200).Draw(rt, "calls"), per))
			smallest = min(smallest, limits[len(limits)-1].Calls)
		}
		type step struct {
			Cost    int
			Pause   time.Duration
			Abandon bool
		}
		steps := rapid.SliceOfN(rapid.Custom(func(rt *rapid.T) step {
			return step{
				rapid.IntRange(1, smallest).Draw(rt, "cost"),
				rapid.SampledFrom(
					[]time.Duration{0, 0, 0, time.Millisecond, 300 * time.Millisecond, 61 * time.Second},
				).Draw(
					rt,
					"pause",
				),
				rapid.IntRange(0, 4).Draw(rt, "abandon") == 0,
			}
		}), 100, 400).Draw(rt, "steps")

		var calls []time.Time
		synctest.Test(t, func(t *testing.T) {
			throttler := throttle.New(fixed(limits...))
			for _, s := range steps {
				time.Sleep(s.Pause)
				if wait, release := reserve(t, throttler, throttle.Call{Cost: s.Cost}); s.Abandon && wait > 0 {
					release()
				} else {
					calls = append(calls, slices.Repeat([]time.Time{time.Now().Add(wait)}, s.Cost)...)
				}
			}
		})
		for _, l := range limits {
			if most := peak(calls, l.Per); most > l.Calls {
				rt.Fatalf("%d calls in one window of %s", most, l)
			}
		}
	})
}

func TestMostOfTheQuotaIsUsed(t *testing.T) {
	for _, l := range []throttle.Limit{
		limit(1, time.Second), limit(20, time.Second), limit(100, 10*time.Second), limit(5000, time.Second), limit(500, time.Hour),
	} {
		synctest.Test(t, func(t *testing.T) {
			calls := saturate(t, throttle.New(fixed(l)), 20*l.Calls+1)
			if used := 20 * l.Per.Seconds() / time.Since(
				calls[0],
			).Seconds(); used < 0.93 ||
				peak(calls, l.Per) > l.Calls {
				t.Errorf("%s: %.0f%% used, with a peak of %d", l, 100*used, peak(calls, l.Per))
			}
		})
	}
}

func TestDailyLimitSlowsNothingUntilItIsSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		throttler := throttle.New(fixed(limit(100, 10*time.Second), limit(25_000, 24*time.Hour)))
		start := time.Now()
		saturate(t, throttler, 25_000)
		if took := time.Since(start); took > 2700*time.Second {
			t.Errorf("the day's calls took %s, and 100/10s allows them in 2500s", took)
		}
		saturate(t, throttler, 1)
		if time.Since(start) < 24*time.Hour {
			t.Errorf("one call too many was made after %s", time.Since(start))
		}
	})
}

func TestQuotaIsPerAccountAndClassButNotLetterCase(t *testing.T) {
	throttler := throttle.New(fixed(limit(1, time.Minute)))
	for _, c := range []struct {
		call  throttle.Call
		waits bool
	}{
		{throttle.Call{Credential: "crm"}, false},
		{throttle.Call{Credential: "CRM"}, true},
		{throttle.Call{Credential: "crm", EndpointClass: "write"}, false},
		{throttle.Call{Credential: "crm", Account: "a"}, false},
		{throttle.Call{Credential: "crm", Account: "A"}, false},
		{throttle.Call{Credential: "Crm", Account: "a"}, true},
	} {
		if wait, _ := reserve(t, throttler, c.call); wait > 0 != c.waits {
			t.Errorf("%+v waits %s", c.call, wait)
		}
	}
}

func TestReleaseGivesBackOnceAndOnlyBeforeUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		throttler := throttle.New(fixed(limit(1, time.Second)))
		reserve(t, throttler, throttle.Call{})
		second, release := reserve(t, throttler, throttle.Call{})
		release()
		release()
		again, release := reserve(t, throttler, throttle.Call{})
		if again != second {
			t.Errorf("the released place is %s away, want %s", again, second)
		}
		time.Sleep(again)
		release()
		if wait, _ := reserve(t, throttler, throttle.Call{}); wait < time.Second {
			t.Errorf("a used place was handed out again, %s away", wait)
		}
	})
}

func TestCancelledAndRefusedCallsUseNoQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		throttler := throttle.New(fixed(limit(1, time.Minute)))
		reserve(t, throttler, throttle.Call{})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := throttler.Wait(ctx, throttle.Call{}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Wait returned %v", err)
		}
		if _, ok := errors.AsType[*throttle.BusyError](
			throttler.Wait(t.Context(), throttle.Call{MaxWait: time.Second}),
		); !ok {
			t.Error("a wait past MaxWait was not refused")
		}
		if err := throttler.Wait(t.Context(), throttle.Call{Cost: 2}); !errors.Is(err, throttle.ErrNeverFits) {
			t.Errorf("a cost above the limit returned %v", err)
		}
		if wait, _ := reserve(t, throttler, throttle.Call{}); wait > 62*time.Second {
			t.Errorf("the second call waits %s", wait)
		}
	})
}

func TestLimitsChangeLive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := []throttle.Limit{limit(100, time.Hour)}
		throttler := throttle.New(throttle.LimitProviderFunc(func(_, _ string) []throttle.Limit { return limits }))
		saturate(t, throttler, 50)

		limits = []throttle.Limit{limit(50, 2*time.Hour)}
		if err := throttler.Wait(t.Context(), throttle.Call{MaxWait: time.Hour}); err == nil {
			t.Error("a lowered limit forgot the calls already made")
		}
		for _, limits = range [][]throttle.Limit{{limit(60, time.Hour)}, nil} {
			if wait, _ := reserve(t, throttler, throttle.Call{}); wait > 0 {
				t.Errorf("with the limits %v a call waits %s", limits, wait)
			}
		}
	})
}

func TestIdleBucketsAreEvictedButNotThoseInDebt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		throttler := throttle.New(throttle.LimitProviderFunc(func(credential, _ string) []throttle.Limit {
			if credential == "daily" {
				return []throttle.Limit{limit(1, 24*time.Hour)}
			}
			return []throttle.Limit{limit(1, time.Second)}
		}))
		reserve(t, throttler, throttle.Call{Credential: "daily"})
		for i := range 100 {
			reserve(t, throttler, throttle.Call{Account: fmt.Sprint(i)})
		}
		time.Sleep(time.Hour)
		if wait, _ := reserve(
			t,
			throttler,
			throttle.Call{Credential: "daily"},
		); wait < 23*time.Hour ||
			throttler.Buckets() != 1 {
			t.Errorf("%d buckets are left, and the daily one waits %s", throttler.Buckets(), wait)
		}
	})
}

func TestHoldStopsCallsThatAreAlreadyWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		throttler := throttle.New(fixed(limit(1, time.Second)))
		start := saturate(t, throttler, 1)[0]
		go func() {
			time.Sleep(time.Millisecond)
			for _, d := range []time.Duration{time.Minute, time.Second} {
				if err := throttler.Hold(t.Context(), "", "", d, "429"); err != nil {
					t.Error(err)
				}
			}
			if wait, _ := reserve(t, throttler, throttle.Call{Account: "other"}); wait > 0 {
				t.Errorf("another account waits %s", wait)
			}
		}()
		if waited := saturate(t, throttler, 1)[0].Sub(start); waited != time.Minute+time.Millisecond {
			t.Errorf("waited %s", waited)
		}
	})
}

// stalling is a context that freezes whoever first waits on it.
type stalling struct {
	context.Context //nolint:containedctx // It is one.
	stall           func()
}

func (s stalling) Done() <-chan struct{} {
	s.stall()
	return nil
}

func TestStalledCallsDoNotStartTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		throttler := throttle.New(fixed(limit(10, time.Second)))
		saturate(t, throttler, 1)
		calls := make([]time.Time, 30)
		thaw := time.Now().Add(time.Minute)
		var group sync.WaitGroup
		for i := range calls {
			group.Go(func() {
				if err := throttler.Wait(
					stalling{t.Context(), func() { time.Sleep(time.Until(thaw)) }},
					throttle.Call{},
				); err != nil {
					t.Error(err)
				}
				calls[i] = time.Now()
			})
		}
		group.Wait()
		if most := peak(calls, time.Second); most > 10 {
			t.Errorf("%d calls in one second", most)
		}
	})
}

func BenchmarkThrottle(b *testing.B) {
	for name, limits := range map[string][]throttle.Limit{
		"no limit":    nil,
		"one window":  {limit(1e9, time.Second)},
		"two windows": {limit(1e9, time.Second), limit(1e9, 24*time.Hour)},
	} {
		b.Run(name, func(b *testing.B) {
			throttler, ctx := throttle.New(fixed(limits...)), b.Context()
			b.ReportAllocs()
			for b.Loop() {
				if _, _, err := throttler.Throttle(ctx, "crm/crm-api", "objects.read"); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
