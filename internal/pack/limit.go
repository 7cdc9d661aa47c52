package pack

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// The bounds of a Limit.
const (
	maxLimitCalls = 1_000_000_000
	minLimitPer   = 100 * time.Millisecond
	maxLimitPer   = 31 * 24 * time.Hour
)

// A Limit allows at most Calls calls in any period of length Per. It is
// written as 100/10s.
type Limit struct {
	Calls int
	Per   time.Duration
}

func (l Limit) String() string { return fmt.Sprintf("%d/%s", l.Calls, l.Per) }

// MarshalText implements [encoding.TextMarshaler].
func (l Limit) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (l *Limit) UnmarshalText(text []byte) error {
	count, period, _ := strings.Cut(string(text), "/")
	calls, callsErr := strconv.Atoi(strings.TrimSpace(count))
	per, perErr := time.ParseDuration(strings.TrimSpace(period))
	switch {
	case callsErr != nil || perErr != nil:
		return fmt.Errorf("%q is not a limit such as 100/10s or 250000/24h", text)
	case calls < 1 || calls > maxLimitCalls:
		return fmt.Errorf("limit %q must allow from 1 to %d calls", text, maxLimitCalls)
	case per < minLimitPer || per > maxLimitPer:
		return fmt.Errorf("the period of limit %q must be from %s to %s", text, minLimitPer, maxLimitPer)
	}
	*l = Limit{Calls: calls, Per: per}
	return nil
}

// Limits are windows that all apply at once.
type Limits []Limit

func (ls Limits) check(c checker) {
	if ls == nil {
		c.failf("want a limit such as 100/10s, or write [] for no limit")
	}
	seen := map[time.Duration]bool{}
	for i, limit := range ls {
		if seen[limit.Per] {
			c.at(i).failf("two limits have the period %s", limit.Per)
		}
		seen[limit.Per] = true
	}
}
