# Zoom webhooks. The secret is the app's secret token.
namespace: zoom

signature:
  algorithm: hmac-sha256
  secret: ZOOM_SECRET_TOKEN
  from: header:X-Zm-Signature
  prefix: v0=
  signed: "v0:{!timestamp}:{!body}"
  timestamp: {from: "header:X-Zm-Request-Timestamp", tolerance: 0} # its unit and window are unconfirmed

handshakes:
  url-validation:
    when: payload.event == "endpoint.url_validation"
    sign: .payload.plainToken
    json: {plainToken: "{!payload.payload.plainToken}", encryptedToken: "{!signature}"}

envelope:
  eventKind: .event
  # Zoom does not say that a retry keeps the request's id. A download token is new each time.
  eventId: {first: [{all: [.event_ts, "{!sha256(toJSON(payload.payload))}"]}, "header:X-Zm-Request-Id"]}
  account: .payload.account_id
  rules:
    - match: [meeting.permanently_deleted, webinar.permanently_deleted, user.deleted]
      objectKind: &object {from: .event, pattern: "^[^.]+"}
      sourceId: .payload.object.id
      deletion: true
    # With occurrences, the rest of the series is still there.
    - match: [meeting.deleted, webinar.deleted]
      when: len(payload.payload.object.occurrences) == 0
      objectKind: *object
      sourceId: .payload.object.id
      deletion: true
    - match: "*"
      when: (payload.payload.object.id ?? payload.payload.object.uuid ?? payload.payload.object.call_id) != null
      objectKind: *object
      sourceId: {first: [.payload.object.id, .payload.object.uuid, .payload.object.call_id]}
    - {match: "*", objectKind: account, sourceId: .payload.account_id}
