package app_test

import (
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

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
	if s.Close(); time.Since(began) > 8*time.Second {
		t.Errorf("it took %v", time.Since(began))
	}
}
