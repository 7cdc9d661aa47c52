package inbox

import (
	"time"
)

// From busyRate events a second the reader lingers, to spread a batch's fixed
// cost, and the longer the busier it is. When it is calm an event goes on at once.
const (
	busyRate                 = 1500
	lingerPerRate, maxLinger = 12 * time.Microsecond, 100 * time.Millisecond
)

// A loadMeter measures how many events came in the last moments.
type loadMeter struct {
	since  time.Time
	events int
	rate   float64 // a second, in the period before since
}

const loadPeriod = 50 * time.Millisecond

func (m *loadMeter) add(events int, now time.Time) {
	m.events += events
	if elapsed := now.Sub(m.since); elapsed >= loadPeriod {
		m.since, m.events, m.rate = now, 0, float64(m.events)/elapsed.Seconds()
	}
}

func (m *loadMeter) linger(now time.Time) time.Duration {
	if m.rate < busyRate || now.Sub(m.since) > 4*loadPeriod {
		return 0
	}
	return min(time.Duration(m.rate)*lingerPerRate, maxLinger)
}
