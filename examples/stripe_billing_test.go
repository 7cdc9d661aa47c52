package examples_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/sluice/sluice/testenv"
)

const billingKey = "whsec_c2x1aWNlIHRlc3Qgc2lnbmluZyBrZXkh"

func startStripeBilling(t *testing.T) (stripe *testenv.Sender, billing, chat *testenv.Destination) {
	t.Helper()
	billing, chat = testenv.NewDestination(t), testenv.NewDestination(t)
	t.Setenv("BILLING_URL", billing.URL)
	t.Setenv("STRIPE_API", serveRecords(t, map[string]string{
		"/v1/invoices/in_1": `{"id":"in_1","customer":"cus_1","status":"paid","currency":"eur","amount_due":1910}`,
	}))
	pack := readFile(t, "stripe-billing/pack.yaml")
	s := testenv.Start(t, testenv.Options{Pack: pack, SecretValues: map[string]string{
		"STRIPE_WEBHOOK_SECRET": "whsec_test", "STRIPE_API_KEY": "rk_test", "BILLING_SIGNING_KEY": billingKey,
		"CHAT_HOOK_URL": chat.URL + "/hooks/T0/abc",
	}})
	return s.Sender(t, "stripe"), billing, chat
}

func invoiceEvent(id, kind string) string {
	return fmt.Sprintf(`{"id":%q,"type":%q,"created":1800000000,"data":{"object":
		{"id":"in_1","object":"invoice","number":"A-7","customer":"cus_1",
		"status":"open","currency":"eur","amount_due":1910}}}`, id, kind)
}

func TestStripeBilling(t *testing.T) {
	stripe, billing, chat := startStripeBilling(t)
	stripe.Send(t, invoiceEvent("evt_1", "invoice.finalized"))
	stripe.Send(t, invoiceEvent("evt_2", "invoice.payment_failed"))

	receiver, err := standardwebhooks.NewWebhook(billingKey)
	check(t, err)
	reports := billing.Await(t, 2)
	for i, kind := range []string{"invoice.finalized", "invoice.payment_failed"} {
		want := `{"kind":"` + kind + `","at":"2027-01-15T08:00:00Z",` +
			`"invoice":{"customer":"cus_1","status":"paid","currency":"eur","amount_due":1910}}`
		if got := reports[i]; got.Path != "/invoices/in_1/events" || got.Body != want {
			t.Errorf("billing got %s %s", got.Path, got.Body)
		}
		check(t, receiver.Verify([]byte(reports[i].Body), reports[i].Header))
	}
	got := chat.Await(t, 1)
	if len(got) != 1 || got[0].Path != "/hooks/T0/abc" || got[0].Field("text") != "Payment of invoice A-7 failed." {
		t.Errorf("chat got %v", got)
	}
}

func TestFanOutDoesNotRepeatSuccesses(t *testing.T) {
	stripe, billing, chat := startStripeBilling(t)
	var calls atomic.Int32
	billing.Answer(func(testenv.Delivery) int {
		if calls.Add(1) <= 2 {
			return http.StatusServiceUnavailable
		}
		return http.StatusOK
	})
	stripe.Send(t, invoiceEvent("evt_1", "invoice.payment_failed"))

	key := billing.Await(t, 1)[0].Header.Get("Idempotency-Key")
	tries := billing.AwaitAttempts(t, 3)
	for _, try := range tries {
		if try.Header.Get("Idempotency-Key") != key || key == "" {
			t.Errorf("a try has the key %q, and the last %q", try.Header.Get("Idempotency-Key"), key)
		}
	}
	if messages := chat.AwaitAttempts(t, 1); len(messages) != 1 || len(tries) != 3 {
		t.Errorf("chat was called %d times and billing %d, want 1 and 3", len(messages), len(tries))
	}
}
