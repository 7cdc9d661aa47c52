package inbox

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/concur"
)

// Once the reader is more than lagAllowed behind, answers slow down, by no more
// than a vendor will wait for.
const (
	lagAllowed, lagCheckEvery = 250 * time.Millisecond, 50 * time.Millisecond
	maxSlowdown               = 250 * time.Millisecond
)

// A lagMeter measures for how long the oldest unread frame has been in the inbox.
type lagMeter struct{ unread []mark }

// A mark is the newest frame at some moment.
type mark struct {
	sequence uint64
	at       time.Time
}

func (m *lagMeter) written(sequence uint64, now time.Time) {
	m.unread = append(m.unread, mark{sequence, now})
}

func (m *lagMeter) read(sequence uint64) {
	for len(m.unread) > 0 && m.unread[0].sequence <= sequence {
		m.unread = m.unread[1:]
	}
}

// excess returns the lag beyond what is allowed.
func (m *lagMeter) excess(now time.Time) time.Duration {
	if len(m.unread) == 0 {
		return 0
	}
	return max(now.Sub(m.unread[0].at)-lagAllowed, 0)
}

// slowdown grows with the square of the excess: gently at first, so that the
// reader never runs dry while senders are held back.
func (m *lagMeter) slowdown(now time.Time) time.Duration {
	excess := min(m.excess(now), time.Second)
	return min(excess*excess/time.Second, maxSlowdown)
}

// watchLag slows the answers while the reader is behind.
func (in *Inbox) watchLag(ctx context.Context) {
	var lag lagMeter
	for marked := uint64(0); concur.Sleep(ctx, lagCheckEvery); {
		now := time.Now()
		if last := in.last.Load(); last > marked {
			lag.written(last, now)
			marked = last
		}
		if lag.excess(now) > 0 {
			if moved, err := in.Moved(ctx); err == nil {
				lag.read(moved)
			}
		}
		in.slowdown.Store(int64(lag.slowdown(now)))
	}
}
