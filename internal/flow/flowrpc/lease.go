package flowrpc

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"
)

var (
	errCancelled   = errors.New("the dispatcher cancelled the run")
	errLeaseLapsed = errors.New("the dispatcher no longer renews the run")
)

// A lease is a runner's right to go on with a run.
type lease struct {
	conn    *nats.Conn
	subject string
	timing  timing
	began   time.Time
	// lose cancels the run.
	lose context.CancelCauseFunc
	// stop tells the run to end after its present step.
	stop func()
}

// keep sends heartbeats until ctx ends or the lease is lost.
func (l *lease) keep(ctx context.Context) {
	ticker := time.NewTicker(l.timing.heartbeat)
	defer ticker.Stop()
	for renewedAt := l.began; ; {
		asked := time.Now()
		if !l.renew(ctx, renewedAt.Add(l.timing.lease)) {
			return
		}
		renewedAt = asked
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// confirm asks now whether the run is still wanted, and cancels it if not.
func (l *lease) confirm(ctx context.Context) { l.renew(ctx, time.Now().Add(l.timing.lease)) }

// renew asks until the dispatcher answers, and cancels the run unless it says
// yes by the deadline.
func (l *lease) renew(ctx context.Context, deadline time.Time) bool {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for ctx.Err() == nil {
		answer, err := l.ask(ctx)
		switch {
		case err != nil:
		case gjson.GetBytes(answer.Data, "renewed").Bool():
			if gjson.GetBytes(answer.Data, "stop").Bool() {
				l.stop()
			}
			return true
		default:
			l.lose(errCancelled)
			return false
		}
	}
	l.lose(errLeaseLapsed)
	return false
}

// ask sends one heartbeat. It fails no sooner than it would time out, which
// paces the tries while the dispatcher is reconnecting.
func (l *lease) ask(ctx context.Context) (*nats.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, l.timing.lease/3)
	defer cancel()
	answer, err := l.conn.RequestWithContext(ctx, l.subject, runningReply)
	if err != nil {
		<-ctx.Done()
	}
	return answer, err
}
