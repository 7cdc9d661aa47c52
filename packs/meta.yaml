# Meta webhooks: Pages, Messenger, Instagram and WhatsApp. The secret is the app secret.
# META_VERIFY_TOKEN is the verify token that you type in when you subscribe.
namespace: meta

signature:
  algorithm: hmac-sha256
  secret: META_APP_SECRET
  from: header:X-Hub-Signature-256
  prefix: sha256=

handshakes:
  subscribe:
    method: GET
    when: query["hub.mode"] == "subscribe"
    signature: {algorithm: token, secret: META_VERIFY_TOKEN, from: "query:hub.verify_token"}
    text: '{!query["hub.challenge"]}'

envelope:
  items:
    - .entry[].changes[].value.messages[]
    - .entry[].changes[].value.statuses[]
    - .entry[].messaging[]
    - .entry[].standby[]
  eventKind:
    - $.object
    # A Messenger item has no field: its kind is the key beside sender, recipient and timestamp.
    - first:
        - .field
        - ^.field
        - '{!payload.sender == null ? null : find(keys(payload), !(# in ["sender", "recipient", "timestamp"]))}'
    - .status
  # Only messaging has anything that tells a repeat from a second change.
  eventId:
    first:
      - all: [.message.mid, .timestamp]
      - all: [.sender.id, .timestamp, "{!sha256(toJSON(payload))}"]
      # A status has its message's id, and comes from each member of a group.
      - all:
          - ^.value.messaging_product
          - .id
          - first:
              - .recipient_participant_user_id
              - .recipient_participant_id
              - .participant_recipient_id
              - all: [.group_id, {first: [.recipient_user_id, .recipient_id]}]
      - all: [^.value.messaging_product, .id]
  account: &entry {first: [^.id, ^^.id, .id]}
  rules:
    - match: "*"
      when: payload.sender != null
      objectKind: conversation
      sourceId:
        - *entry
        - "{!payload.message.is_echo == true ? payload.recipient.id : payload.sender.id ?? payload.sender.user_ref}"
    # A user who hides their number has only a user id.
    - match: "*.messages*"
      when: >-
        any([payload.group_id, payload.from, payload.recipient_id, payload.from_user_id, payload.recipient_user_id],
        (# ?? "") != "")
      objectKind: conversation
      sourceId:
        - ^.value.metadata.phone_number_id
        - first: [.group_id, .from, .recipient_id, .from_user_id, .recipient_user_id]
    - {match: "*", objectKind: $.object, sourceId: *entry}
