package telemetry_test

import (
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/testenv"
)

func TestMain(m *testing.M) { leak.Check(m) }

// crmPack sends contacts to a destination, under a limit that is never reached.
func crmPack(destination *testenv.Destination) string {
	return `
namespace: crm
signature: {algorithm: hmac-sha256, secret: [CRM_NEW, CRM_OLD], from: "header:X-Signature"}
envelope:
  eventKind: .type
  eventId: .eventId
  account: .tenant
  rules: [{match: "*", objectKind: contact, sourceId: .id}]
credentials:
  api: {baseUrl: "` + destination.URL + `", limits: {write: 100000/1s}}
routes:
  - {match: contact.merged, flow: sync, coalesce: 200ms}
  - {match: "contact.*", flow: sync, retry: {attempts: 2, backoff: 1ms}}
flows:
  sync:
    steps:
      - http: {credential: api, endpointClass: write, method: POST, path: "/contacts/{!event.sourceId}", json: "{!payload}"}
`
}

var crmSecrets = map[string]string{"CRM_NEW": "new-secret", "CRM_OLD": "old-secret"}

// answerAsAsked answers with the status that the payload names.
func answerAsAsked(d testenv.Delivery) int {
	switch d.Field("answer") {
	case "422":
		return http.StatusUnprocessableEntity
	case "500":
		return http.StatusInternalServerError
	}
	return http.StatusOK
}

// startRoles runs crmPack with each role apart, as three programs would.
func startRoles(t *testing.T, destination *testenv.Destination) map[app.Roles]*app.App {
	t.Helper()
	server, packs := testenv.NATS(t), t.TempDir()
	if err := os.WriteFile(filepath.Join(packs, "crm.yaml"), []byte(crmPack(destination)), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, value := range crmSecrets {
		t.Setenv(name, value)
	}
	started := map[app.Roles]*app.App{}
	for _, roles := range []app.Roles{{Flowrunner: true}, {Dispatch: true}, {Ingest: true}} {
		a, err := app.Start(t.Context(), app.Config{
			Roles:  roles,
			NATS:   server.URL(),
			Packs:  packs,
			Data:   t.TempDir(),
			Listen: "127.0.0.1:0",
			Admin:  "127.0.0.1:0",
			Log:    slog.New(slog.DiscardHandler),
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(a.Close)
		started[roles] = a
	}
	return started
}
