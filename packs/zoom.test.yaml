secrets: {ZOOM_SECRET_TOKEN: open-sesame}

cases:
  - name: a meeting starts
    request:
      headers: {X-Zm-Request-Id: "request-{!unique}"}
      json: {event: meeting.started, payload: {account_id: A1, object: {id: 85000000001, topic: Tea}}}
    events: [{eventKind: meeting.started, account: A1, objectKind: meeting, sourceId: 85000000001}]

  - name: the URL check gets its token signed
    request:
      json: {event: endpoint.url_validation, payload: {plainToken: abc}}
    answer: {plainToken: abc, encryptedToken: 313bd14f122168e75bd7dd7696ecb16c0fc58b500186057713653f22948f86f8}

  - name: nothing is signed for a stranger
    request:
      sign: false
      json: {event: endpoint.url_validation, payload: {plainToken: abc}}
    status: 401
    answer: ""

  - name: an event is known by its time and content
    request:
      json:
        - &joined {event: meeting.participant_joined, event_ts: 5, payload: {object: {id: 1, participant: {user_id: a}}}}
        - {<<: *joined, payload: {object: {id: 1, participant: {user_id: b}}}}
        - {<<: *joined, event_ts: 6}
        - {<<: *joined, download_token: new}
    events: [{repeat: false}, {repeat: false}, {repeat: false}, {repeat: true}]

  - name: deleting one occurrence does not delete the meeting
    request:
      json:
        - {event: meeting.deleted, payload: {object: {id: 1, occurrences: [{occurrence_id: "7"}]}}}
        - {event: meeting.deleted, payload: {object: {id: 1}}}
    events: [{deletion: false}, {objectKind: meeting, sourceId: 1, deletion: true}]
