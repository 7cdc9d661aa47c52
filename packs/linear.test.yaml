cases:
  - name: an issue is updated
    request:
      headers: {Linear-Delivery: "delivery-{!unique}"}
      json:
        type: Issue
        action: update
        organizationId: org1
        webhookTimestamp: 0
        data: {id: i1, title: The kettle is cold}
    events: [{eventKind: Issue.update, eventId: delivery-1, account: org1, objectKind: issue, sourceId: i1}]

  - name: a removal is a deletion
    request:
      json: {type: Comment, action: remove, data: {id: c1}}
    events: [{objectKind: comment, deletion: true}]
