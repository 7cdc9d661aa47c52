# GitLab project, group and system hooks.
# The secret is the webhook's secret token, or its whsec_… signing token.
namespace: gitlab

signature:
  algorithm: token
  secret: GITLAB_WEBHOOK_TOKEN
  from: header:X-Gitlab-Token
  or:
    - algorithm: hmac-sha256
      key: {prefix: whsec_, encoding: base64}
      from: header:webhook-signature
      separator: " "
      prefix: v1,
      encoding: base64
      signed: '{!header["webhook-id"]}.{!timestamp}.{!body}'
      timestamp: {from: "header:webhook-timestamp"}

envelope:
  eventKind:
    - &kind {first: [.object_kind, .event_name, "header:X-Gitlab-Event"]}
    - first: [.object_attributes.action, .action]
  # Not X-Gitlab-Event-UUID, which chained events share.
  eventId: {first: ["header:webhook-id", "header:Idempotency-Key"]}
  rules:
    - match: [push, tag_push]
      when: payload.after matches "^0+$"
      objectKind: ref
      sourceId: &ref [&project {first: [.project_id, .project.id]}, .ref]
      deletion: true
    - {match: [push, tag_push], objectKind: ref, sourceId: *ref}
    - {match: project_destroy, objectKind: project, sourceId: *project, deletion: true}
    - {match: [group_destroy, subgroup_destroy], objectKind: group, sourceId: .group_id, deletion: true}
    - {match: user_destroy, objectKind: user, sourceId: .user_id, deletion: true}
    - {match: build, objectKind: build, sourceId: .build_id}
    - {match: deployment, objectKind: deployment, sourceId: .deployment_id}
    - match: wiki_page.delete
      objectKind: wiki_page
      sourceId: &page [*project, .object_attributes.slug]
      deletion: true
    - {match: "wiki_page.*", objectKind: wiki_page, sourceId: *page}
    - match: "*.delete"
      when: &has-id (payload.object_attributes.id ?? payload.id) != null
      objectKind: *kind
      sourceId: &id {first: [.object_attributes.id, .id]}
      deletion: true
    - {match: "*", when: *has-id, objectKind: *kind, sourceId: *id}
    - {match: "*", when: (payload.project_id ?? payload.project.id) != null, objectKind: project, sourceId: *project}
    - {match: "*", when: payload.group_id != null, objectKind: group, sourceId: .group_id}
    - {match: "*", when: payload.user_id != null, objectKind: user, sourceId: .user_id}
    - {match: "*", objectKind: instance, sourceId: {first: ["header:X-Gitlab-Instance", gitlab]}}
