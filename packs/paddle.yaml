# Paddle Billing notifications. The secret is the destination's whole pdl_ntfset_… text.
namespace: paddle

signature:
  algorithm: hmac-sha256
  secret: PADDLE_WEBHOOK_SECRET
  from: header:Paddle-Signature
  separator: ";"
  prefix: h1=
  signed: "{!timestamp}:{!body}"
  timestamp: {from: "header:Paddle-Signature", prefix: ts=}

envelope:
  eventKind: .event_type
  eventId: .event_id
  rules:
    - match: "*.deleted"
      objectKind: &entity {from: .event_type, pattern: "^[^.]+"}
      sourceId: .data.id
      deletion: true
    - {match: "*", objectKind: *entity, sourceId: {first: [.data.id, .event_id]}}
