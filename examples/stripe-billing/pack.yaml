# Sends Stripe's invoice events to a billing service, and failed payments to a
# chat channel as well. Neither waits for the other, or is repeated for it.
extends: stripe
namespace: stripe

vars:
  STRIPE_API: https://api.stripe.com
  BILLING_URL: http://127.0.0.1:9000

credentials:
  stripe:
    baseUrl: ${STRIPE_API}
  chat:
    secretUrl: CHAT_HOOK_URL # whoever has a hook's address can post to it
    limits: {default: 1/1s}

routes:
  - match: "invoice.*"
    when: event.objectKind == "invoice" # an upcoming one has no id yet
    flow: billing
    also:
      - {flow: chat, when: event.eventKind == "invoice.payment_failed"}

flows:
  billing:
    steps:
      # Events arrive in any order, so the invoice is the record and not the payload's copy.
      - name: report
        http:
          url: ${BILLING_URL}/invoices/{!event.sourceId}/events
          sign: BILLING_SIGNING_KEY
          json:
            kind: "{!event.eventKind}"
            at: "{!fromUnix(payload.created)}"
            invoice: '{!pick(record, "customer", "status", "currency", "amount_due")}' # null once deleted

  chat:
    steps:
      - name: tell
        http:
          credential: chat
          json:
            text: "Payment of invoice {!payload.data.object.number ?? event.sourceId} failed."
