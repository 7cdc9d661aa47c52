package e2e

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/testenv"
)

func TestMain(m *testing.M) { leak.Check(m) }

const signingSecret = "planted-signing-secret"

const intake = `
namespace: crm
signature: {algorithm: hmac-sha256, secret: CRM_SECRET, from: "header:X-Signature", encoding: hex}
envelope:
  eventKind: .type
  eventId: .eventId
  account: .portal
  rules:
    - {match: "contact*", objectKind: contact, sourceId: .objectId}
`

// forward is a pack that posts each payload to url.
func forward(url, retry string) string {
	return intake + fmt.Sprintf(`
routes: [{match: "contact*", flow: forward, retry: {%s}}]
flows: {forward: {steps: [{http: {url: "%s/{!event.sourceId}", method: POST, json: "{!payload}", timeout: 30s}}]}}
`, retry, url)
}

// A world is a Sluice between a sender and a destination.
type world struct {
	*testenv.Sluice
	*testenv.Destination
	sender *testenv.Sender
}

func start(t *testing.T, retry string, options testenv.Options) *world {
	t.Helper()
	w := &world{Destination: testenv.NewDestination(t)}
	if options.Pack == "" {
		options.Pack = forward(w.URL, retry)
	}
	options.SecretValues = map[string]string{"CRM_SECRET": signingSecret}
	w.Sluice = testenv.Start(t, options)
	w.sender = w.Sender(t, "crm")
	return w
}

func change(eventID, objectID any) string {
	return fmt.Sprintf(`{"eventId":"%v","type":"contact.changed","objectId":"%v"}`, eventID, objectID)
}

func array(items ...string) string { return "[" + strings.Join(items, ",") + "]" }

// wantEvents fails unless the deliveries are those of these event ids, in this order.
func wantEvents(t *testing.T, deliveries []testenv.Delivery, ids ...string) {
	t.Helper()
	var got []string
	for _, d := range deliveries {
		got = append(got, d.Field("eventId"))
	}
	if !slices.Equal(got, ids) {
		t.Errorf("delivered %q, want %q", got, ids)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A logBuffer keeps all that is logged, at any level.
type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(data)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *logBuffer) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug}))
}
