package attempt

import (
	"cmp"
	"time"

	"github.com/sluice/sluice/pipeline"
)

// The defaults of a [pipeline.RetryPolicy].
const (
	defaultBackoff    = time.Second
	defaultMaxBackoff = 10 * time.Minute
	defaultRetryFor   = 72 * time.Hour
)

// retryFor returns a policy's limit in time, or 0 if it counts attempts.
func retryFor(policy pipeline.RetryPolicy) time.Duration {
	if policy.Attempts > 0 {
		return 0
	}
	return defaultRetryFor
}

func spent(policy pipeline.RetryPolicy, state pipeline.State) bool {
	if policy.Attempts > 0 {
		return state.Attempts >= policy.Attempts
	}
	return state.Clocks.Failing >= defaultRetryFor
}

// backoff returns the wait after a number of failed attempts. It lies in the
// upper half of the doubling delay, so that events which failed together do not
// come back together.
func backoff(policy pipeline.RetryPolicy, attempts int, jitter float64) time.Duration {
	delay := cmp.Or(policy.Backoff, defaultBackoff)
	longest := cmp.Or(policy.MaxBackoff, max(defaultMaxBackoff, delay))
	for n := 1; n < attempts && delay < longest; n++ {
		delay *= 2
	}
	delay = min(delay, longest)
	return delay - time.Duration(jitter*float64(delay/2))
}
