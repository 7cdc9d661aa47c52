package examples_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/testenv"
)

// These tests run the patterns that docs/flows.md describes.

const crmPack = `
namespace: crm
signature: none
envelope:
  eventKind: .type
  rules: [{match: "*", objectKind: contact, sourceId: .id}]
`

func TestAnEchoCausesNoFurtherWrite(t *testing.T) {
	for name, when := range map[string]string{
		"by origin":          `payload.changedBy != "sluice"`,
		"by unchanged value": `payload.email != lower(payload.email)`,
	} {
		t.Run(name, func(t *testing.T) {
			vendor := testenv.NewDestination(t)
			s := testenv.Start(t, testenv.Options{Pack: crmPack + fmt.Sprintf(`
routes:
  - {match: contact.changed, when: '%s', flow: tidy}
  - {match: contact.viewed, flow: mark}
flows:
  tidy: {steps: [{http: {method: PATCH, url: "%[2]s/write", json: {email: "{!lower(payload.email)}"}}}]}
  mark: {steps: [{http: {url: "%[2]s/mark"}}]}`, when, vendor.URL)})
			webhooks := s.Sender(t, "crm")
			vendor.Answer(func(d testenv.Delivery) int {
				if d.Path != "/write" {
					return http.StatusOK
				}
				const echo = `{"type":"contact.changed","id":1,"changedBy":"sluice","email":%q}`
				return webhooks.Post(t, fmt.Sprintf(echo, d.Field("email")))
			})

			webhooks.Send(t, `{"type":"contact.changed","id":1,"changedBy":"ann","email":"Ann@Example.com"}`)
			vendor.Await(t, 1)
			// This is behind the echo in the contact's queue.
			webhooks.Send(t, `{"type":"contact.viewed","id":1}`)
			if calls := vendor.Await(t, 2); calls[0].Field("email") != "ann@example.com" || calls[1].Path != "/mark" {
				t.Errorf("one edit caused %v", calls)
			}
		})
	}
}

func TestAFinishedStepIsNotRepeatedAfterARestartOrAReplay(t *testing.T) {
	chat, billing := testenv.NewDestination(t), testenv.NewDestination(t)
	var status atomic.Int32
	status.Store(http.StatusServiceUnavailable)
	billing.Answer(func(testenv.Delivery) int { return int(status.Load()) })
	urls := strings.NewReplacer("CHAT", chat.URL, "BILLING", billing.URL)
	s := testenv.Start(t, testenv.Options{Pack: crmPack + urls.Replace(`
routes: [{match: "*", flow: f, retry: {backoff: 200ms, maxBackoff: 200ms}}]
flows:
  f:
    steps:
      - {name: chat, http: {url: CHAT}}
      - {name: billing, http: {url: "BILLING/{!chat.status}"}}`)})

	s.Sender(t, "crm").Send(t, `{"type":"contact.changed","id":1}`)
	first := billing.AwaitAttempts(t, 2)[0]
	s.Restart(t)
	status.Store(http.StatusBadRequest)
	s.AwaitDead(t, 1)
	status.Store(http.StatusOK)
	s.Control(t, "dlq.replay", `{"namespace":"crm"}`)

	last := billing.Await(t, 1)[0]
	if last.Path != "/200" || last.Header.Get("Idempotency-Key") != first.Header.Get("Idempotency-Key") {
		t.Errorf("billing got %v at first, and %v at last", first, last)
	}
	if messages := chat.AwaitAttempts(t, 1); len(messages) != 1 {
		t.Errorf("chat was called %d times", len(messages))
	}
}

func TestAFlowPublishesNewEvents(t *testing.T) {
	destination := testenv.NewDestination(t)
	s := testenv.Start(t, testenv.Options{Pack: crmPack + `
routes:
  - {match: contact.imported, flow: split}
  - {match: tag.added, flow: tag}
flows:
  split:
    steps:
      - each: payload.tags
        publish:
          subject: sluice.in.crm.tag.added
          json: {objectKind: contact, sourceId: "{!event.sourceId}", payload: "{!item}"}
  tag: {steps: [{http: {url: "` + destination.URL + `", json: "{!payload}"}}]}`})
	s.Sender(t, "crm").Send(t, `{"type":"contact.imported","id":1,"tags":[{"n":19.10},{"n":19.10},{"n":3}]}`)
	var got string
	for _, d := range destination.Await(t, 3) {
		got += d.Body
	}
	if got != `{"n":19.10}{"n":19.10}{"n":3}` {
		t.Errorf("got %s", got)
	}
}
