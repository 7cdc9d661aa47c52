package lease_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/lease"
	"github.com/sluice/sluice/streams/internal/storetest"
)

func TestPoolsHandUnitsOverWithoutOverlap(t *testing.T) {
	t.Parallel()
	s := storetest.New(t, layout.Layout{Partitions: 6})
	var holders [6]atomic.Int32
	var held [3]atomic.Int32
	var leave [3]func()
	for i := range leave {
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		leave[i] = func() { cancel(); running.Wait() }
		defer leave[i]()
		running.Go(func() {
			lease.NewPool(
				s.State,
				s.Loops,
				s.Log,
				lease.Dispatch,
				fmt.Sprint(i),
				6,
			).Run(
				ctx,
				func(_ context.Context, l *lease.Lease) error {
					if holders[l.Unit].Add(1) > 1 {
						t.Errorf("unit %d has two holders", l.Unit)
					}
					held[i].Add(1)
					<-l.Yield()
					held[i].Add(-1)
					holders[l.Unit].Add(-1)
					return nil
				},
			)
		})
		storetest.Eventually(t, "the newcomer has its share", func() bool { return held[i].Load() == int32(6/(i+1)) })
	}
	leave[0]()
	leave[2]()
	storetest.Eventually(t, "the last has them all", func() bool { return held[1].Load() == 6 })
	replicas, err := lease.Replicas(t.Context(), s.State)
	if got := fmt.Sprint(replicas); err != nil || got != "[{dispatch 1 [0 1 2 3 4 5]}]" {
		t.Errorf("got %s", got)
	}
}
