cases:
  - name: a ticket is created
    request:
      json:
        id: "event-{!unique}"
        type: "zen:event-type:ticket.created"
        account_id: 5
        detail: {id: "61", subject: The kettle is cold}
    events: [{eventKind: "zen:event-type:ticket.created", account: 5, objectKind: ticket, sourceId: 61}]

  - name: the id in a trigger's body is not the event's
    request:
      headers: {X-Zendesk-Webhook-Invocation-Id: 800}
      json: {id: 61, type: incident}
    events: [{eventKind: trigger, eventId: 800, objectKind: invocation, sourceId: 800}]

  - name: a deleted ticket is gone, but losing an identity does not delete a user
    request:
      json:
        - {id: a, type: "zen:event-type:ticket.soft_deleted", detail: {id: "61"}}
        - {id: b, type: "zen:event-type:user.identity_deleted", detail: {id: "9"}}
    events: [{objectKind: ticket, deletion: true}, {objectKind: user, deletion: false}]
