package flow

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/pipeline"
)

// stopGrace is how long an external flow may go on after it was told to stop.
const stopGrace = 30 * time.Second

// InvokeExternal runs inv through a Go function or a service. Unlike a step,
// neither has a timeout, and a process that stops waits for its runs. So the
// run is cancelled a while after inv.Stop, and then spends no attempt.
func InvokeExternal(
	ctx context.Context, invoker pipeline.FlowInvoker, inv *pipeline.Invocation,
) (pipeline.Progress, error) {
	ctx, release := concur.CancelAfter(ctx, inv.Stop, stopGrace, callout.ErrStopped)
	defer release()
	inv.External = true
	progress, err := invoker.Invoke(ctx, inv)
	if err != nil && errors.Is(context.Cause(ctx), callout.ErrStopped) {
		return progress, callout.ErrStopped
	}
	return progress, err
}
