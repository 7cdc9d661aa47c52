package app_test

import (
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/control"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/testenv"
)

func TestMain(m *testing.M) { leak.Check(m) }

func crmPack(destination *testenv.Destination) string {
	return `
namespace: crm
signature: none
envelope: {eventKind: .type, rules: [{match: "*", objectKind: contact, sourceId: .id}]}
routes: [{match: "*", flow: sync}]
flows: {sync: {steps: [{http: {method: POST, url: "` + destination.URL + `"}}]}}
`
}

func TestAStopIsQuickWhenNATSIsGone(t *testing.T) {
	server, destination := testenv.NATS(t), testenv.NewDestination(t)
	s := testenv.Start(t, testenv.Options{Config: sluice.Config{NATS: server.URL()}, Pack: crmPack(destination)})
	s.Sender(t, "crm").Send(t, `{"type":"changed","id":1}`)
	destination.Await(t, 1)
	server.Stop()
	began := time.Now()
	s.Close()
	if time.Since(began) > 8*time.Second {
		t.Errorf("it took %v", time.Since(began))
	}
}

func TestProducersEventsCountAsAccepted(t *testing.T) {
	destination := testenv.NewDestination(t)
	s := testenv.Start(t, testenv.Options{Pack: crmPack(destination)})
	s.Sender(t, "crm").Send(t, `{"type":"changed","id":1}`)
	js := s.JetStream(t)
	bodies := []string{`[{"type":"changed","id":2},{"type":"changed","id":3}]`, `{"type":"changed","id":4}`}
	for _, body := range bodies {
		if _, err := js.Publish(t.Context(), "sluice.in.crm", []byte(body)); err != nil {
			t.Fatal(err)
		}
	}
	destination.Await(t, 4)
	status, err := api.OpStatus.Call(t.Context(), control.NewClient(js.Conn()), api.StatusRequest{})
	if err != nil || status.Namespaces[0].Accepted.Total != 4 {
		t.Errorf("got %+v, %v", status, err)
	}
}

func TestQuotaKeysExpireButOutlastEveryWindow(t *testing.T) {
	s := testenv.Start(t, testenv.Options{Pack: crmPack(testenv.NewDestination(t))})
	kv, err := s.JetStream(t).KeyValue(t.Context(), "SLUICE_QUOTA")
	if err != nil {
		t.Fatal(err)
	}
	status, err := kv.Status(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	tooLong := "1/" + (status.TTL() - time.Hour).String()
	if status.TTL() < 24*time.Hour || new(pack.Limit).UnmarshalText([]byte(tooLong)) == nil {
		t.Errorf("keys last for %v", status.TTL())
	}
}
