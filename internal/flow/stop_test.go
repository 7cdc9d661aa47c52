package flow_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/flow"
	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/pipeline"
)

func TestAStoppedRunFinishesItsItemAndGoesOnFromThere(t *testing.T) {
	const steps = ` [{each: "[1, 2, 3]", publish: {subject: a, json: "{!item}"}}, {http: {url: URL/b}}]`
	r := newRig(t, `{}`)
	stop := make(chan struct{})
	var sent []string
	r.deps.Publisher = publisherFunc(func(m *flow.Message) error {
		sent = append(sent, string(m.Body))
		if len(sent) == 2 {
			close(stop)
		}
		return nil
	})
	r.inv.Stop = stop
	if requests, err := r.attempt(steps); !errors.Is(err, callout.ErrStopped) || len(sent) != 2 || len(requests) > 0 {
		t.Fatalf("got %v after %v and %d requests", err, sent, len(requests))
	}
	r.inv.Stop = nil
	r.expect(steps, "/b")
	if !slices.Equal(sent, []string{"1", "2", "3"}) {
		t.Errorf("sent %v", sent)
	}
}

func TestAnExternalFlowIsCancelledAWhileAfterTheStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stop := make(chan struct{})
		time.AfterFunc(time.Hour, func() { close(stop) })
		endless := pipeline.FlowInvokerFunc(
			func(ctx context.Context, _ *pipeline.Invocation) (pipeline.Progress, error) {
				<-ctx.Done()
				return []byte("1"), ctx.Err()
			},
		)
		began := time.Now()
		progress, err := flow.InvokeExternal(t.Context(), endless, &pipeline.Invocation{Stop: stop})
		took := time.Since(began)
		if !errors.Is(err, callout.ErrStopped) || string(progress) != "1" || took != time.Hour+30*time.Second {
			t.Errorf("got %s, %v after %s", progress, err, took)
		}
	})
}
