cases:
  - name: a reply is about its conversation
    request:
      json:
        id: "notif_{!unique}"
        app_id: a1
        topic: conversation.user.replied
        data: {item: {type: conversation, id: "15"}}
    events: [{eventKind: conversation.user.replied, eventId: notif_1, account: a1, objectKind: conversation, sourceId: 15}]

  - name: losing a tag does not delete the contact
    request:
      json: {topic: contact.tag.deleted, data: {item: {type: contact_tag, contact: {id: c1}}}}
    events: [{objectKind: contact, sourceId: c1, deletion: false}]

  - name: a ping is about the workspace
    request:
      json: {app_id: a1, topic: ping, data: {item: {type: ping}}}
    events: [{objectKind: workspace, sourceId: a1}]

  - name: a deleted ticket is gone
    request:
      json: {topic: ticket.deleted, data: {item: {type: ticket, id: "16"}}}
    events: [{objectKind: ticket, sourceId: 16, deletion: true}]
