# Twilio callbacks, as forms or as JSON. The secret is the account's auth token.
# The signature covers the URL, so run Sluice with --public-url.
namespace: twilio

x-scheme: &scheme
  algorithm: hmac-sha1
  from: header:X-Twilio-Signature
  encoding: base64
  url: {optionalPort: true}

signature:
  <<: *scheme
  secret: TWILIO_AUTH_TOKEN
  signed: "{!url}{!form}"
  or:
    - {<<: *scheme, signed: "{!url}", bodyDigest: "query:bodySHA256"}

envelope:
  # Callbacks have no common field for their kind, so it is made from the status that they carry.
  eventKind:
    first:
      - all: [message, {first: [.MessageStatus, .SmsStatus]}] # a WhatsApp receipt has an EventType too
      - .EventType
      - .type
      - all: [recording, .RecordingStatus]
      - all: [call, .CallStatus]
      - .StatusCallbackEvent
      - callback
  eventId: {first: [{all: [.specversion, .id]}, "header:I-Twilio-Idempotency-Token"]}
  account: {first: [.AccountSid, .data.accountSid]}
  rules:
    - {match: onMessageRemoved, objectKind: message, sourceId: .MessageSid, deletion: true}
    - {match: onConversationRemoved, objectKind: resource, sourceId: .ConversationSid, deletion: true}
    - {match: "recording.*", objectKind: recording, sourceId: .RecordingSid}
    - match: "*"
      when: (payload.MessageSid ?? payload.SmsSid ?? payload.data.messageSid) != null
      objectKind: message
      sourceId: {first: [.MessageSid, .SmsSid, .data.messageSid]}
    - {match: "*", when: payload.CallSid != null, objectKind: call, sourceId: .CallSid}
    - match: "*"
      objectKind: resource
      sourceId:
        first: [.ConversationSid, .ConferenceSid, .ResourceSid, .Sid, .id, .AccountSid,
                "header:I-Twilio-Idempotency-Token"]
