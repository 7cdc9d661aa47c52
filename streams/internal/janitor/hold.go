package janitor

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/loop"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/state"
)

// While a backup renews holdKey, the janitor removes nothing.
const (
	holdKey             = "backup"
	holdFor, renewHolds = 30 * time.Second, 5 * time.Second
)

// Hold keeps history and blobs in place until the function that it returns is called.
func Hold(ctx context.Context, client *jet.Client, shared *state.Bucket, loops *loop.Monitor) (func(), error) {
	events, err := client.Stream(layout.Events).Info(ctx)
	if err != nil {
		return nil, err
	}
	if held, err := isHeld(ctx, shared, events.TimeStamp); held || err != nil {
		return nil, cmp.Or(err, fmt.Errorf("another backup is under way, or was killed in the last %v", holdFor))
	}
	renew := func(ctx context.Context) error { return shared.Put(ctx, holdKey, true) }
	if err := renew(ctx); err != nil {
		return nil, fmt.Errorf("hold the janitor: %w", err)
	}
	concur.Sleep(ctx, state.PollEvery) // for a round that is under way
	ctx, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() { loops.Every(ctx, renewHolds, "hold the janitor", renew) })
	return func() {
		cancel()
		renewing.Wait()
		_ = shared.Delete(context.WithoutCancel(ctx), holdKey) // else it runs out
	}, nil
}

// isHeld reports whether a backup is under way, by the server's clock alone.
func isHeld(ctx context.Context, shared *state.Bucket, serverTime time.Time) (bool, error) {
	renewed, err := shared.Written(ctx, holdKey)
	return serverTime.Sub(renewed) < holdFor, err
}
