# Square webhooks. The secret is the subscription's signature key.
# The signature covers the URL, so run Sluice with --public-url.
namespace: square

signature:
  algorithm: hmac-sha256
  secret: SQUARE_SIGNATURE_KEY
  from: header:X-Square-HmacSha256-Signature
  encoding: base64
  signed: "{!url}{!body}"

envelope:
  eventKind: .type
  eventId: .event_id
  account: .merchant_id
  rules:
    # For an order, data.type names the change: order_created, order_updated.
    - {match: "order.*", when: not (payload.type contains "custom_attribute"), objectKind: order, sourceId: .data.id}
    - {match: "*.deleted", objectKind: .data.type, sourceId: .data.id, deletion: true}
    - {match: "*", when: (payload.data.id ?? "") != "", objectKind: .data.type, sourceId: .data.id}
    - {match: "*", objectKind: merchant, sourceId: .merchant_id}
