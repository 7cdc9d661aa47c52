package publisher_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/flow"
	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/internal/outbound/publisher"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/testenv"
)

func TestMain(m *testing.M) { leak.Check(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPublisher(t *testing.T) {
	server := testenv.NATS(t)
	listener := server.Connect(t)
	js, err := jetstream.New(server.Connect(t))
	check(t, err)
	stream, err := js.CreateStream(
		t.Context(),
		jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.*"}, MaxMsgSize: 1000},
	)
	check(t, err)
	p := publisher.New(js)

	t.Run("a repeat is stored once", func(t *testing.T) {
		m := &flow.Message{
			Subject: "orders.1",
			ID:      "a",
			Headers: map[string]string{"Source": "crm"},
			Body:    []byte(`19.10`),
			Stored:  true,
		}
		for range 2 {
			if receipt, err := p.Publish(
				t.Context(),
				m,
			); err != nil ||
				receipt != (flow.Receipt{Stream: "ORDERS", Sequence: 1}) {
				t.Fatalf("got %v, %v", receipt, err)
			}
		}
		stored, err := stream.GetLastMsgForSubject(t.Context(), "orders.1")
		if err != nil || stored.Sequence != 1 || string(stored.Data) != "19.10" ||
			stored.Header.Get("Source") != "crm" {
			t.Errorf("got %+v, %v", stored, err)
		}
	})
	t.Run("without a stream", func(t *testing.T) {
		notes, err := listener.SubscribeSync("notes")
		check(t, err)
		check(t, listener.Flush())
		_, err = p.Publish(t.Context(), &flow.Message{Subject: "notes", ID: "b", Body: []byte(`1`)})
		check(t, err)
		if got, err := notes.NextMsg(
			time.Minute,
		); err != nil || string(got.Data) != "1" ||
			got.Header.Get(jetstream.MsgIDHeader) != "b" {
			t.Errorf("got %v, %v", got, err)
		}
	})
	t.Run("failures", func(t *testing.T) {
		for m, want := range map[*flow.Message][2]string{
			{Subject: "nowhere", Stored: true}:                            {"retry", "stream: false"},
			{Subject: "orders.2", Stored: true, Body: make([]byte, 2000)}: {"fail", "size exceeds"},
			{Subject: "orders.2", Body: make([]byte, 2<<20)}:              {"fail", "maximum payload"},
		} {
			_, err := p.Publish(t.Context(), m)
			_, gaveUp := errors.AsType[*pipeline.GiveUpError](err)
			_, waits := errors.AsType[*pipeline.WaitError](err)
			if waits || gaveUp != (want[0] == "fail") || !strings.Contains(err.Error(), want[1]) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
	})
	t.Run("a lost connection spends no attempt", func(t *testing.T) {
		js.Conn().Close()
		_, err := p.Publish(t.Context(), &flow.Message{Subject: "orders.3", Stored: true})
		if _, waits := errors.AsType[*pipeline.WaitError](err); !waits {
			t.Errorf("got %v", err)
		}
	})
}
