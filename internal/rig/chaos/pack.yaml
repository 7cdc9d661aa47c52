namespace: chaos
vars:
  WORLD: http://127.0.0.1:9000
  CALL_TIMEOUT: 30s
signature: none
envelope:
  eventKind: .kind
  eventId: [.object, .version]
  rules:
    - {match: "*", objectKind: thing, sourceId: .object}
credentials:
  vendor:
    baseUrl: ${WORLD}
    limits: {reads: 100/1s}
  destination:
    baseUrl: ${WORLD}
    headers: {X-Runner: FLEET_PROCESS}
reads:
  thing:
    credential: vendor
    endpointClass: reads
    http: {method: POST, path: /records, json: {ids: "{!ids}"}}
    maxIds: 50
    records: .results
    recordId: .id
routes:
  - {match: plain, flow: copy, retry: &retry {backoff: 50ms, maxBackoff: 200ms}}
  - {match: coalesced, flow: copy, coalesce: 400ms, retry: *retry}
  - {match: read, flow: sync, retry: *retry}
  - {match: stuck, flow: stuck, retry: *retry}
flows:
  copy: &copy
    steps:
      - http:
          credential: destination
          method: POST
          path: /runs
          timeout: ${CALL_TIMEOUT}
          json: {object: "{!event.sourceId}", versions: "{!map(payloads, .version)}"}
  stuck: *copy
  sync:
    steps:
      - http:
          credential: destination
          method: POST
          path: /runs
          timeout: ${CALL_TIMEOUT}
          json: {object: "{!event.sourceId}", versions: "{!map(payloads, .version)}", record: "{!record.version}"}
