# QuickBooks Online webhooks, as CloudEvents or in the older format.
# The secret is the app's verifier token.
namespace: intuit

signature:
  algorithm: hmac-sha256
  secret: INTUIT_VERIFIER_TOKEN
  from: header:Intuit-Signature
  encoding: base64

envelope:
  items: .eventNotifications[].dataChangeEvent.entities[]
  eventKind: {first: [.type, [.name, .operation]]}
  # In the older format id is the entity's, and nothing tells a repeat from a second change.
  eventId: {all: [.intuitentityid, .id]}
  account: {first: [.intuitaccountid, ^.realmId]}
  rules:
    - match: ["*.deleted.*", "*.Delete"]
      objectKind: &entity {first: [{from: .type, pattern: '^[^.]+\.([^.]+)'}, {from: .name, lower: true}]}
      sourceId: &id {first: [.intuitentityid, .id]}
      deletion: true
    - match: ["*.merged.*", "*.Merge"]
      objectKind: *entity
      sourceId: *id
      also: {sourceId: {first: [.data.deletedid, .data.deletedId, .deletedId]}, deletion: true}
    - {match: "*", objectKind: *entity, sourceId: *id}
