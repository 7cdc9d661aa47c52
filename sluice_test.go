package sluice_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/testenv"
)

func TestMain(m *testing.M) { leak.Check(m) }

const pack = `
namespace: crm
signature: none
envelope:
  eventKind: .type
  rules: [{match: "*", objectKind: contact, sourceId: .id}]
routes: [{match: "*", flow: sync, coalesce: 10ms, retry: {attempts: 2, backoff: 1ms}}]
flows: {sync: {external: true}}
`

func start(t *testing.T, flow sluice.Flow) *testenv.Sluice {
	t.Helper()
	config := sluice.Config{Flows: map[string]sluice.Flow{"crm.sync": flow}}
	return testenv.Start(t, testenv.Options{Pack: pack, Config: config})
}

func TestFuncSeesExactNumbersAndEveryPayload(t *testing.T) {
	inputs := make(chan sluice.Input[map[string]any, any], 2)
	s := start(t, sluice.Func(func(_ context.Context, in sluice.Input[map[string]any, any]) error {
		inputs <- in
		return nil
	}))
	s.Sender(t, "crm").Send(t, `[{"type":"a","id":9007199254740993,"price":19.10},`+
		`{"type":"b","id":9007199254740993,"price":20.00}]`)
	var prices []any
	for len(prices) < 2 {
		in := <-inputs
		for _, payload := range in.Payloads {
			prices = append(prices, payload["price"])
		}
		const id = "9007199254740993"
		if in.Payload["id"] != json.Number(id) || in.Event.SourceID != id || in.HasRecord {
			t.Errorf("got %+v", in)
		}
	}
	if prices[0] != json.Number("19.10") || prices[1] != json.Number("20.00") {
		t.Errorf("got %v", prices)
	}
}

func TestFuncSteersItsEventByErrors(t *testing.T) {
	type order struct{ Do string }
	var waits atomic.Int32
	s := start(t, sluice.Func(func(_ context.Context, in sluice.Input[order, any]) error {
		switch {
		case in.Payload.Do == "panic":
			panic("oops")
		case in.Payload.Do == "nothing":
			return sluice.GiveUp(nil)
		case in.Payload.Do == "wait" && waits.Add(1) < 5:
			return sluice.Wait(time.Millisecond, "not yet")
		}
		return sluice.GiveUp(errors.New("gave up on " + in.Payload.Do))
	}))
	sender := s.Sender(t, "crm")
	for i, c := range []struct {
		do, says string
		attempts int
	}{
		{`"panic"`, "oops", 2},
		{`"wait"`, "gave up on wait", 1},
		{`7`, "decode payload", 1},
		{`"nothing"`, "gave up", 1},
	} {
		sender.Send(t, `{"type":"a","id":1,"do":`+c.do+`}`)
		letter := s.AwaitDead(t, i+1)[i]
		if letter.Attempts != c.attempts || !strings.Contains(letter.LastError, c.says) {
			t.Errorf("%s: %d attempts, %q", c.do, letter.Attempts, letter.LastError)
		}
	}
}

func TestAPanicIsLoggedWithItsPlace(t *testing.T) {
	var log strings.Builder
	flow := sluice.Func(func(context.Context, sluice.Input[any, any]) error { panic("oops") })
	s := testenv.Start(t, testenv.Options{Pack: pack, Config: sluice.Config{
		Flows: map[string]sluice.Flow{"crm.sync": flow}, Logger: slog.New(slog.NewTextHandler(&log, nil)),
	}})
	s.Sender(t, "crm").Send(t, `{"type":"a","id":1}`)
	s.AwaitDead(t, 1)
	s.Close()
	if !strings.Contains(log.String(), "sluice_test.go:") {
		t.Errorf("the log is:\n%s", &log)
	}
}

func TestAWaitForATimeThatHasPassedDoesNotSpin(t *testing.T) {
	runs := make(chan time.Time, 2)
	s := start(t, sluice.Func(func(context.Context, sluice.Input[any, any]) error {
		select {
		case runs <- time.Now():
		default:
		}
		return sluice.Wait(-time.Hour, "overdue")
	}))
	s.Sender(t, "crm").Send(t, `{"type":"a","id":1}`)
	first := <-runs
	if gap := (<-runs).Sub(first); gap < 100*time.Millisecond {
		t.Errorf("it ran again after %v", gap)
	}
}

func TestAFunctionThatNoPackAsksForIsAnError(t *testing.T) {
	flow := sluice.Func(func(context.Context, sluice.Input[any, any]) error { return nil })
	s := start(t, flow)
	s.Close()
	for _, key := range []string{"sync", "crm.snyc"} {
		s.Config.Flows = map[string]sluice.Flow{key: flow}
		if _, err := sluice.Start(t.Context(), s.Config); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s: got %v", key, err)
		}
	}
}

func TestABadPublicURLIsAnError(t *testing.T) {
	s := start(t, sluice.Func(func(context.Context, sluice.Input[any, any]) error { return nil }))
	s.Close()
	for _, address := range []string{"hooks.example.com", "https://hooks.example.com?a=1"} {
		s.Config.PublicURL = address
		server, err := sluice.Start(t.Context(), s.Config)
		if err == nil {
			server.Close()
		}
		if err == nil || !strings.Contains(err.Error(), "public URL") {
			t.Errorf("%s: got %v", address, err)
		}
	}
}
