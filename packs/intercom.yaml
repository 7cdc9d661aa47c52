# Intercom webhooks. The secret is the app's client secret.
namespace: intercom

signature:
  algorithm: hmac-sha1
  secret: INTERCOM_CLIENT_SECRET
  from: header:X-Hub-Signature
  prefix: sha1=

envelope:
  eventKind: .topic
  eventId: .id
  account: .app_id
  rules:
    # A longer topic, such as contact.tag.deleted, deletes a part of its object.
    - match: "*.deleted"
      when: len(split(payload.topic, ".")) == 2
      objectKind: .data.item.type
      sourceId: {first: [.data.item.id, .data.item.conversation_id]}
      deletion: true
    - {match: "*", when: payload.data.item.id != null, objectKind: .data.item.type, sourceId: .data.item.id}
    # A tag's item has no id of its own.
    - {match: "*", when: payload.data.item.contact.id != null, objectKind: contact, sourceId: .data.item.contact.id}
    - {match: "*", objectKind: workspace, sourceId: .app_id}
