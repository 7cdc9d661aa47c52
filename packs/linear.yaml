# Linear webhooks. The secret is the webhook's signing secret.
namespace: linear

signature:
  algorithm: hmac-sha256
  secret: LINEAR_WEBHOOK_SECRET
  from: header:Linear-Signature
  # Retries go on for seven hours, with the first try's timestamp.
  timestamp: {from: .webhookTimestamp, format: milliseconds, tolerance: 12h}

envelope:
  eventKind: [&type {first: [.type, "header:Linear-Event"]}, .action]
  eventId: header:Linear-Delivery
  account: .organizationId
  rules:
    - {match: "*.remove", objectKind: &model {from: *type, lower: true}, sourceId: .data.id, deletion: true}
    - {match: "*", when: payload.data.id != null, objectKind: *model, sourceId: .data.id}
    - {match: "*", objectKind: organization, sourceId: .organizationId}
