package servecmd

import (
	"cmp"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

// The heap may grow by headroom between collections, within these percentages
// of what is live. So a small heap under load is not collected all the time,
// and a large one does not double.
const (
	headroom                   = 64 << 20
	minGCPercent, maxGCPercent = 40, 400
	// To stay under its ceiling, the heap may be collected as often as lastGCPercent.
	// That also frees the embedded server's file buffers, which take several
	// collections to go.
	maxCeiling, lastGCPercent = 750 << 20, 12
	// Below busyAllocation bytes a second, Go's default keeps an idle process small.
	busyAllocation = 32 << 20
	tuneEvery      = 100 * time.Millisecond
)

// tuneGC adjusts the collector until stop is called, unless GOGC is set. A
// maxMemory of 0 is not given.
func tuneGC(maxMemory int64) (stop func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	ceiling := min(maxCeiling, cmp.Or(uint64(maxMemory)/4*3, maxCeiling))
	done := make(chan struct{})
	var tuning sync.WaitGroup
	tuning.Go(func() {
		samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
		tick := time.NewTicker(tuneEvery)
		defer tick.Stop()
		for allocated, current := uint64(0), uint64(100); ; {
			select {
			case <-done:
				return
			case <-tick.C:
			}
			metrics.Read(samples)
			live := max(samples[0].Value.Uint64(), 1)
			underCeiling := max(100*(ceiling-min(live, ceiling))/live, lastGCPercent)
			percent := min(max(100*headroom/live, minGCPercent), maxGCPercent, underCeiling)
			if float64(samples[1].Value.Uint64()-allocated) < busyAllocation*tuneEvery.Seconds() {
				percent = min(percent, 100)
			}
			allocated = samples[1].Value.Uint64()
			if percent != current {
				current = percent
				debug.SetGCPercent(int(percent))
			}
		}
	})
	return func() {
		close(done)
		tuning.Wait()
	}
}

// coverFlushes gives a process with an embedded server one more processor than
// it has, unless GOMAXPROCS is set. A thread that waits for the disk keeps its
// processor for a while, and the server does that all the time.
func coverFlushes() (undo func()) {
	if os.Getenv("GOMAXPROCS") != "" {
		return func() {}
	}
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1)
	return runtime.SetDefaultGOMAXPROCS
}
