package inbox

import (
	"testing"
	"time"
)

func TestAnswersSlowDownWithTheReadersLag(t *testing.T) {
	var lag lagMeter
	start := time.Now()
	lag.written(10, start)
	lag.written(20, start.Add(time.Minute))
	for _, step := range []struct {
		read        uint64
		after, want time.Duration
	}{
		{0, lagAllowed, 0},
		{0, lagAllowed + 100*time.Millisecond, 10 * time.Millisecond},
		{9, time.Minute, maxSlowdown},
		{10, time.Minute, 0},
		{10, 100 * time.Hour, maxSlowdown},
		{20, 100 * time.Hour, 0},
	} {
		lag.read(step.read)
		if got := lag.slowdown(start.Add(step.after)); got != step.want {
			t.Errorf("read up to %d after %v: %v, want %v", step.read, step.after, got, step.want)
		}
	}
}
