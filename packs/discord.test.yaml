cases:
  - name: an entitlement
    request:
      json: {application_id: "1", type: 1, event: {type: ENTITLEMENT_CREATE, data: {id: "1200000000000000001"}}}
    events: [{eventKind: ENTITLEMENT_CREATE, objectKind: entitlement, sourceId: 1200000000000000001}]

  - name: an authorization is about its user
    request:
      json: {application_id: "1", type: 1, event: {type: APPLICATION_AUTHORIZED, data: {user: {id: "7"}}}}
    events: [{objectKind: user, sourceId: 7}]

  - name: the events ping gets 204
    request:
      json: {application_id: "1", type: 0}
    status: 204
    events: []

  - name: the interactions ping gets a pong
    request:
      json: {application_id: "1", type: 1}
    status: 200
    answer: {type: 1}

  - name: an unsigned ping is refused
    request:
      sign: false
      json: {type: 1}
    status: 401

  - name: an event is known by its time and content
    request:
      json:
        - &first {type: 1, event: {type: ENTITLEMENT_UPDATE, timestamp: "2027-01-01T10:00:00.000001", data: {id: "1"}}}
        - {type: 1, event: {type: ENTITLEMENT_UPDATE, timestamp: "2027-01-01T10:00:00.000001", data: {id: "2"}}}
        - *first
        - {type: 1, event: {type: ENTITLEMENT_UPDATE, data: {id: "1"}}}
    events: [{repeat: false}, {repeat: false}, {repeat: true}, {eventId: ""}]
