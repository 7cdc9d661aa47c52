package flowrpc_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/flow"
	"github.com/sluice/sluice/internal/flow/flowrpc"
)

func TestPublisher(t *testing.T) {
	listener, runner := pair(t)
	stream, err := listener.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.*"}, MaxMsgSize: 1000})
	check(t, err)
	publisher := flowrpc.NewPublisher(runner.js)

	t.Run("a repeat is stored once", func(t *testing.T) {
		m := &flow.Message{Subject: "orders.1", ID: "a", Headers: map[string]string{"Source": "crm"}, Body: []byte(`19.10`), Stored: true}
		for range 2 {
			if receipt, err := publisher.Publish(t.Context(), m); err != nil || receipt != (flow.Receipt{Stream: "ORDERS", Sequence: 1}) {
				t.Fatalf("got %v, %v", receipt, err)
			}
		}
		stored, err := stream.GetLastMsgForSubject(t.Context(), "orders.1")
		if err != nil || stored.Sequence != 1 || string(stored.Data) != "19.10" || stored.Header.Get("Source") != "crm" {
			t.Errorf("got %+v, %v", stored, err)
		}
	})
	t.Run("without a stream", func(t *testing.T) {
		notes, err := listener.conn.SubscribeSync("notes")
		check(t, err)
		check(t, listener.conn.Flush())
		_, err = publisher.Publish(t.Context(), &flow.Message{Subject: "notes", ID: "b", Body: []byte(`1`)})
		check(t, err)
		if got, err := notes.NextMsg(time.Minute); err != nil || string(got.Data) != "1" || got.Header.Get(jetstream.MsgIDHeader) != "b" {
			t.Errorf("got %v, %v", got, err)
		}
	})
	t.Run("failures", func(t *testing.T) {
		for m, want := range map[*flow.Message][2]string{
			{Subject: "nowhere", Stored: true}:                            {"retry", "stream: false"},
			{Subject: "orders.2", Stored: true, Body: make([]byte, 2000)}: {"fail", "size exceeds"},
			{Subject: "orders.2", Body: make([]byte, 2<<20)}:              {"fail", "maximum payload"},
		} {
			_, err := publisher.Publish(t.Context(), m)
			if got := describe(nil, err); !strings.HasPrefix(got, want[0]) || !strings.Contains(got, want[1]) {
				t.Errorf("got %s, want %v", got, want)
			}
		}
	})
}
