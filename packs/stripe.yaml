# Stripe snapshot and thin events. The secret is the endpoint's whole whsec_… text.
namespace: stripe

signature:
  algorithm: hmac-sha256
  secret: STRIPE_WEBHOOK_SECRET
  from: header:Stripe-Signature
  separator: ","
  prefix: v1=
  signed: "{!timestamp}.{!body}"
  timestamp: {from: "header:Stripe-Signature", prefix: t=}

envelope:
  eventKind: .type
  eventId: .id
  # A context is a path of accounts, which ends with the one that the event is from.
  account: {first: [.account, {from: .context, pattern: "[^/]+$"}]}
  rules:
    # Despite its name this is a cancellation: the subscription can still be read.
    - match: "*customer.subscription.deleted"
      objectKind: subscription
      sourceId: &id {first: [.data.object.id, .related_object.id]}
    - match: ["*.deleted", "*account.application.deauthorized"]
      when: &has-id (payload.data.object.id ?? payload.related_object.id) != null
      objectKind: &object {first: [.data.object.object, .related_object.type]}
      sourceId: *id
      deletion: true
    - {match: "*", when: *has-id, objectKind: *object, sourceId: *id}
    # Some objects have no id, such as a balance or an upcoming invoice.
    - {match: "*", when: payload.object == "v2.core.event", objectKind: v2.core.event, sourceId: .id}
    - {match: "*", objectKind: event, sourceId: .id}

credentials:
  stripe:
    baseUrl: https://api.stripe.com
    bearer: STRIPE_API_KEY
    limits:
      default: 25/1s # a sandbox's; live mode allows more
    outcomes:
      - {status: 429, then: throttled, wait: 1s}
      - {when: 'status >= 400 && headers["stripe-should-retry"] == "true"', then: retry}
      - {when: '(status == 409 || status >= 500) && headers["stripe-should-retry"] == "false"', then: fail}

# A call names the event's context if that says more than its account. An empty header is left out.
x-headers: &headers
  Stripe-Account: "{!(payload.context ?? payload.account) == payload.account ? (account ?? '') : ''}"
  Stripe-Context: "{!(payload.context ?? payload.account) == payload.account ? '' : payload.context}"

x-v2-headers: &v2-headers
  <<: *headers
  Stripe-Version: 2026-07-29.dahlia

# Some deleted objects are answered with a 200 and a stub.
x-read: &read
  credential: stripe
  deletedWhen: record.deleted == true

reads:
  object:
    <<: *read
    objectKinds: [account, application_fee, charge, coupon, credit_note, customer, dispute, event, file, invoice,
                  invoice_payment, invoiceitem, mandate, payment_intent, payment_link, payment_method, payout, plan,
                  price, product, promotion_code, quote, refund, review, setup_intent, source, subscription,
                  subscription_schedule, tax_rate, topup, transfer]
    http: {path: "/v1/{!objectKind}s/{!id}", headers: *headers}
    # Not a source, which can still be read once it is removed from its customer.
    checkDeletions: ["*coupon.deleted", "*customer.deleted", "*invoice.deleted", "*invoiceitem.deleted",
                     "*plan.deleted", "*price.deleted", "*product.deleted"]
  checkout.session:
    <<: *read
    http: {path: "/v1/checkout/sessions/{!id}", headers: *headers}
  billing.meter:
    <<: *read
    http: {path: "/v1/billing/meters/{!id}", headers: *headers}
  scheduled_query_run:
    <<: *read
    http: {path: "/v1/sigma/scheduled_query_runs/{!id}", headers: *headers}
  product-line:
    <<: *read
    objectKinds: ["billing.*", billing_portal.configuration, "climate.*", "financial_connections.*", "identity.*",
                  "issuing.*", "radar.*", "reporting.*", "terminal.*", "test_helpers.*", "treasury.*"]
    http:
      path: /v1/{!split(objectKind, ".")[0]}/{!split(objectKind, ".")[1]}s/{!id}
      headers: *headers

  # These live under another object, which a snapshot names and a thin event's url holds.
  customer-part:
    <<: *read
    objectKinds: [tax_id, customer_cash_balance_transaction]
    http:
      path: "/v1/customers/{!payload.data.object.customer ?? split(payload.related_object.url, '/')[3]}\
             /{!trimPrefix(objectKind, 'customer_')}s/{!id}"
      headers: *headers
    checkDeletions: "*"
  account-part:
    <<: *read
    objectKinds: [person, capability]
    http:
      path: "/v1/accounts/{!payload.data.object.account ?? split(payload.related_object.url, '/')[3]}\
             /{!objectKind == 'person' ? 'persons' : 'capabilities'}/{!id}"
      headers: *headers
    checkDeletions: "*"
  card:
    <<: *read
    objectKinds: bank_account
    http:
      path: "/v1/{!payload.type contains 'external_account' ? 'accounts' : 'customers'}\
             /{!payload.data.object.customer ?? payload.data.object.account\
             \ ?? split(payload.related_object.url, '/')[3]}\
             /{!payload.type contains 'external_account' ? 'external_accounts' : 'sources'}/{!id}"
      headers: *headers
    checkDeletions: "*"
  fee_refund:
    <<: *read
    http:
      path: "/v1/application_fees/{!payload.data.object.fee ?? split(payload.related_object.url, '/')[3]}/refunds/{!id}"
      headers: *headers

  # These cannot be fetched, so the record is the object as its event has it.
  snapshot:
    <<: *read
    objectKinds: [application, billing_portal.session, discount, "reserve.*", source_mandate_notification,
                  source_transaction]
    http: {path: "/v1/events/{!payload.id}", headers: *headers}
    records: .data.object

  v2:
    <<: *read
    objectKinds: [v2.core.account, v2.core.event, v2.core.event_destination]
    http:
      path: /v2/core/{!trimPrefix(objectKind, "v2.core.")}s/{!id}
      headers: *v2-headers
  v2.core.account_person:
    <<: *read
    http:
      path: /v2/core/accounts/{!split(payload.related_object.url, "/")[4]}/persons/{!id}
      headers: *v2-headers
    checkDeletions: "*"
