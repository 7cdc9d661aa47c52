# Zendesk event webhooks, and triggers with a JSON body. The secret is the webhook's signing secret.
namespace: zendesk

signature:
  algorithm: hmac-sha256
  secret: ZENDESK_WEBHOOK_SECRET
  from: header:X-Zendesk-Webhook-Signature
  encoding: base64
  signed: "{!timestamp}{!body}"
  # Zendesk states no window.
  timestamp: {from: "header:X-Zendesk-Webhook-Signature-Timestamp", format: rfc3339, tolerance: 0}

envelope:
  eventKind: {first: [&event-type {from: .type, pattern: "^zen:event-type:.+"}, trigger]}
  # A trigger's body is yours, and an id in it is more likely a ticket's than the event's.
  eventId: {first: [{all: [*event-type, .id]}, &invocation "header:X-Zendesk-Webhook-Invocation-Id"]}
  account: {first: [.account_id, "header:X-Zendesk-Account-Id"]}
  rules:
    - {match: trigger, objectKind: invocation, sourceId: *invocation}
    - match: ["*:user.deleted", "*:organization.deleted", "*.soft_deleted", "*.permanently_deleted"]
      objectKind: &domain {from: .type, pattern: "^zen:event-type:([^.]+)"}
      sourceId: &id {first: [.detail.id, {from: .subject, pattern: "[^:]+$"}]}
      deletion: true
    - {match: "*", objectKind: *domain, sourceId: *id}
