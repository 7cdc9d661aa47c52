# Discord webhook events. The secret is the application's public key.
namespace: discord
status: 204

signature:
  algorithm: ed25519
  secret: DISCORD_PUBLIC_KEY
  key: {encoding: hex}
  from: header:X-Signature-Ed25519
  signed: "{!timestamp}{!body}"
  timestamp: {from: "header:X-Signature-Timestamp", tolerance: 0} # Discord states no window

handshakes:
  events-ping:
    when: payload.type == 0
    status: 204
  # With an event, type 1 is no ping.
  interactions-ping:
    when: payload.type == 1 && payload.event == null
    json: {type: 1}

envelope:
  eventKind: {first: [.event.type, interaction]}
  # An event has no id, but its time is in microseconds.
  eventId: {first: [.id, {all: [.event.timestamp, "{!sha256(toJSON(payload.event))}"]}]}
  rules:
    - {match: ENTITLEMENT_DELETE, objectKind: entitlement, sourceId: .event.data.id, deletion: true}
    - {match: "*_MESSAGE_DELETE", objectKind: message, sourceId: .event.data.id, deletion: true}
    - {match: "*_MESSAGE_*", objectKind: message, sourceId: .event.data.id}
    - {match: interaction, objectKind: interaction, sourceId: .id}
    - match: "*"
      when: payload.event.data.id != null
      objectKind: {from: .event.type, pattern: "^(.+?)(?:_[A-Z]+)?$", lower: true}
      sourceId: .event.data.id
    - {match: "*", when: payload.event.data.user.id != null, objectKind: user, sourceId: .event.data.user.id}
    - {match: "*", objectKind: application, sourceId: .application_id}
