# Mailgun webhooks. The secret is the HTTP webhook signing key.
# The signature does not cover the event, so serve this pack over HTTPS only.
namespace: mailgun

signature:
  algorithm: hmac-sha256
  secret: MAILGUN_SIGNING_KEY
  from: .signature.signature
  signed: "{!timestamp}{!payload.signature.token}"
  timestamp: {from: .signature.timestamp, tolerance: 12h} # longer than Mailgun's retries
  once: true # or whoever has seen one request could forge others

envelope:
  items: .event-data # so the signature is not stored
  eventKind: .event
  eventId: {all: [.id, .timestamp]}
  rules:
    - match: "*"
      when: 'payload.message.headers["message-id"] != null'
      objectKind: message
      sourceId: .message.headers.message-id
    - {match: "*", when: payload.recipient != null, objectKind: recipient, sourceId: .recipient}
    - {match: "*", objectKind: event, sourceId: .id}
