# Slack events, interactions and slash commands. The secret is the app's signing secret.
namespace: slack

signature:
  algorithm: hmac-sha256
  secret: SLACK_SIGNING_SECRET
  from: header:X-Slack-Signature
  prefix: v0=
  signed: "v0:{!timestamp}:{!body}"
  timestamp: {from: "header:X-Slack-Request-Timestamp"}

handshakes:
  url-verification:
    when: payload.type == "url_verification"
    json: {challenge: "{!payload.challenge}"}

envelope:
  formField: payload # an interaction
  eventKind: {first: [[.event.type, .event.subtype], .command, .type]}
  eventId: {first: [.event_id, .trigger_id]}
  account: &team {first: [.team_id, .team.id, .enterprise_id, .enterprise.id]}
  rules:
    - match: message.message_deleted
      objectKind: message
      sourceId: [.event.channel, .event.deleted_ts]
      deletion: true
    - match: [message, "message.*", app_mention]
      objectKind: message
      sourceId: [.event.channel, {first: [.event.message.ts, .event.ts]}]
    - match: "reaction_*"
      when: payload.event.item.ts != null
      objectKind: message
      sourceId: [.event.item.channel, .event.item.ts]
    - {match: file_deleted, objectKind: file, sourceId: .event.file_id, deletion: true}
    - {match: "file_*", objectKind: file, sourceId: {first: [.event.file_id, .event.file.id]}}
    - {match: [channel_deleted, group_deleted], objectKind: channel, sourceId: .event.channel, deletion: true}
    # Any other kind belongs to its channel, or else its user, or else its workspace.
    - match: "*"
      when: (payload.event.channel ?? payload.event.channel_id ?? payload.channel ?? payload.channel_id) != null
      objectKind: channel
      sourceId: {first: [.event.channel, .event.channel.id, .event.channel_id, .channel.id, .channel_id]}
    - match: "*"
      when: (payload.event.user ?? payload.user) != null
      objectKind: user
      sourceId: {first: [.event.user, .event.user.id, .user.id]}
    - {match: "*", objectKind: team, sourceId: {first: [*team, .api_app_id]}}
