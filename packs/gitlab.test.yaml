cases:
  - name: a merge request is opened
    request:
      headers: {Idempotency-Key: "key-{!unique}"}
      json: {object_kind: merge_request, project: {id: 3}, object_attributes: {id: 99, iid: 1, action: open}}
    events: [{eventKind: merge_request.open, eventId: key-1, objectKind: merge_request, sourceId: 99}]

  - name: a push is about its branch
    request:
      json: {object_kind: push, project_id: 3, ref: refs/heads/main}
    events: [{eventKind: push, objectKind: ref, sourceId: "3:refs/heads/main"}]

  - name: a system hook
    request:
      json: {event_name: user_create, user_id: 8}
    events: [{eventKind: user_create, objectKind: user, sourceId: 8}]

  - name: another token is refused
    request:
      sign: false
      headers: {X-Gitlab-Token: guess}
      json: {object_kind: push}
    status: 401

  - name: deletions say so
    request:
      json:
        - {object_kind: push, project_id: 3, ref: refs/heads/tea, after: "0000000000000000000000000000000000000000"}
        - {object_kind: push, project_id: 3, ref: refs/heads/tea, after: "0a00000000000000000000000000000000000000"}
        - {object_kind: wiki_page, project: {id: 3}, object_attributes: {slug: tea, action: delete}}
        - {object_kind: release, id: 5, action: delete}
        - {event_name: project_destroy, project_id: 3}
        - {event_name: user_remove_from_team, project_id: 3, user_id: 8}
    events:
      - {sourceId: "3:refs/heads/tea", deletion: true}
      - {sourceId: "3:refs/heads/tea", deletion: false}
      - {objectKind: wiki_page, sourceId: "3:tea", deletion: true}
      - {objectKind: release, sourceId: 5, deletion: true}
      - {objectKind: project, sourceId: 3, deletion: true}
      - {objectKind: project, deletion: false}
