# GitHub repository, organization and app webhooks, as JSON or as a form.
# The secret is the one that you typed into the webhook's settings.
namespace: github

signature:
  algorithm: hmac-sha256
  secret: GITHUB_WEBHOOK_SECRET
  from: header:X-Hub-Signature-256
  prefix: sha256=

envelope:
  formField: payload
  eventKind: [&event "header:X-GitHub-Event", .action]
  eventId: header:X-GitHub-Delivery
  account: .installation.id # set for an app
  rules:
    - {match: issues.deleted, objectKind: issue, sourceId: .issue.id, deletion: true}
    # A transferred issue lives on under the id that it has in its new repository.
    - match: issues.transferred
      when: payload.changes.new_issue.id != payload.issue.id
      objectKind: issue
      sourceId: .issue.id
      deletion: true
    - {match: "issues.*", objectKind: issue, sourceId: .issue.id}
    - {match: ["pull_request.*", "pull_request_review_thread.*"], objectKind: pull_request, sourceId: .pull_request.id}
    - {match: "pull_request_review.*", objectKind: pull_request_review, sourceId: .review.id}
    - {match: "*_comment.deleted", objectKind: *event, sourceId: .comment.id, deletion: true}
    - {match: "*_comment.*", objectKind: *event, sourceId: .comment.id}
    # A push says refs/heads/main or refs/tags/v1 where create and delete say main or v1.
    - match: [push, delete]
      when: payload.deleted == true || header["X-GitHub-Event"] == "delete"
      objectKind: ref
      sourceId: &ref
        first:
          - all:
              - .repository.id
              - {from: {first: [.ref_type, .ref]}, pattern: "^(?:refs/)?(tag)(?:$|s/)"}
              - &name {from: .ref, pattern: "^(?:refs/(?:heads|tags)/)?(.+)"}
          - [.repository.id, *name]
      deletion: true
    - {match: [push, create], objectKind: ref, sourceId: *ref}
    - {match: status, objectKind: commit, sourceId: [.repository.id, .sha]}
    - {match: "*_alert.*", objectKind: *event, sourceId: [.repository.id, {first: [.alert.number, .alert.id]}]}
    - {match: "deployment_status.*", objectKind: deployment, sourceId: .deployment.id}
    - {match: "installation_*", objectKind: installation, sourceId: .installation.id}
    - {match: meta.deleted, objectKind: hook, sourceId: .hook_id, deletion: true}
    - {match: ping, objectKind: hook, sourceId: .hook_id}
    # Most events, also those yet to come, hold their object under their own name.
    - match: "*.deleted"
      when: &is-named 'payload[header["X-GitHub-Event"] ?? ""].id != null'
      objectKind: *event
      sourceId: &named '{!payload[header["X-GitHub-Event"]].id}'
      deletion: true
    - {match: "*", when: *is-named, objectKind: *event, sourceId: *named}
    # The rest belong to the nearest thing that they happened in.
    - {match: "*", when: payload.repository.id != null, objectKind: repository, sourceId: .repository.id}
    - {match: "*", when: payload.organization.id != null, objectKind: organization, sourceId: .organization.id}
    - {match: "*", when: payload.sender.id != null, objectKind: user, sourceId: .sender.id}
    - {match: "*", objectKind: delivery, sourceId: "header:X-GitHub-Delivery"}

credentials:
  github:
    baseUrl: https://api.github.com
    bearer: GITHUB_TOKEN
    limits:
      default: [900/1m, 5000/1h] # the first spreads a burst, which the secondary limits would refuse
    # A rate limit comes as a 403 or a 429. Any other 403 is about permissions.
    outcomes:
      - when: (status == 403 || status == 429) && headers["x-ratelimit-remaining"] == "0"
        then: throttled
        wait: ['{!headers["x-ratelimit-reset"]}', 1m]
      - when: >-
          status == 429
          || status == 403 && (headers["retry-after"] != null || (body.message ?? "") contains "rate limit")
        then: throttled
        wait: 1m

# Paths go by the repository's id, which outlasts a change of name or owner.
reads:
  issue:
    credential: github
    http:
      path: /repositories/{!payload.repository.id}/issues/{!payload.issue.number}
      headers: &accept {Accept: application/vnd.github+json}
      outcomes:
        - {status: 301, then: absent} # transferred
        - {status: 410, then: absent} # deleted
    recordId: .id
    checkDeletions: issues.deleted
  pull_request:
    credential: github
    http: {path: "/repositories/{!payload.repository.id}/pulls/{!payload.pull_request.number}", headers: *accept}
    recordId: .id
  repository:
    credential: github
    http: {path: "/repositories/{!id}", headers: *accept}
    checkDeletions: repository.deleted
  organization:
    credential: github
    http: {path: "/organizations/{!id}", headers: *accept}
  user:
    objectKinds: member
    credential: github
    http: {path: "/user/{!id}", headers: *accept}
