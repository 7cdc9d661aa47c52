cases:
  - name: a delivery is about its message
    request:
      json:
        signature: {token: "token-{!unique}"}
        event-data: {id: "event-{!unique}", timestamp: 1800000000.25, event: delivered, message: {headers: {message-id: m1@example.com}}}
    events: [{eventKind: delivered, objectKind: message, sourceId: m1@example.com, payload: {event: delivered}}]

  - name: one token proves one event
    request:
      json:
        signature: {token: t}
        event-data: [{id: a, event: delivered}, {id: b, event: failed}]
    status: 400
