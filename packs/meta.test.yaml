secrets: {META_VERIFY_TOKEN: open-sesame}

cases:
  - name: a Messenger message and its echo are one conversation
    request:
      json:
        object: page
        entry:
          - id: "10"
            messaging:
              - {sender: {id: "77"}, recipient: {id: "10"}, timestamp: 5, message: {mid: "a{!unique}", text: Hello}}
              - {sender: {id: "10"}, recipient: {id: "77"}, timestamp: 6, message: {mid: "b{!unique}", is_echo: true}}
    events:
      - {eventKind: page.message, eventId: "a1:5", account: 10, objectKind: conversation, sourceId: "10:77"}
      - {sourceId: "10:77"}

  - name: WhatsApp messages and statuses are split
    request:
      json:
        object: whatsapp_business_account
        entry:
          - id: 20
            changes:
              - field: messages
                value:
                  messaging_product: whatsapp
                  metadata: {phone_number_id: "30"}
                  messages: [{id: w1, from: "15550100"}]
                  statuses: [{id: w2, status: sent, recipient_id: "15550100"}, {id: w2, status: read, recipient_id: "15550100"}]
    events:
      - {eventKind: whatsapp_business_account.messages, eventId: "whatsapp:w1", account: 20, sourceId: "30:15550100"}
      - {eventKind: whatsapp_business_account.messages.sent, sourceId: "30:15550100"}
      - {eventKind: whatsapp_business_account.messages.read}

  - name: a change has no id, so none is dropped as a repeat
    request:
      json:
        object: page
        entry: [{id: "10", changes: [{field: feed}, {field: name}]}, {id: "11", changed_fields: [email]}]
    events:
      - {eventKind: page.feed, eventId: "", objectKind: page, sourceId: 10}
      - {eventKind: page.name}
      - {eventKind: page, eventId: "", sourceId: 11}

  - name: subscribing gets the bare challenge
    request:
      method: GET
      url: "?hub.mode=subscribe&hub.verify_token=open-sesame&hub.challenge=1158"
      sign: false
    answer: "1158"

  - name: subscribing with another token is refused
    request:
      method: GET
      url: "?hub.mode=subscribe&hub.verify_token=guess&hub.challenge=1158"
      sign: false
    status: 401

  - name: each member of a group has a receipt of their own, and users may have no number
    request:
      json:
        object: whatsapp_business_account
        entry:
          - id: 20
            changes:
              - field: messages
                value:
                  messaging_product: whatsapp
                  metadata: {phone_number_id: "30"}
                  messages: [{id: w1, from_user_id: NO.1}, {id: w3, from: "15550100", group_id: G1}]
                  statuses:
                    - &read {id: w2, status: read, recipient_id: G1, recipient_participant_id: "15550100"}
                    - {<<: *read, recipient_participant_id: "15550101"}
                    - {id: w2, status: read, recipient_id: G1, recipient_participant_user_id: NO.2}
                    - *read
                    - {id: w4, status: read, recipient_user_id: NO.1}
    events:
      - {objectKind: conversation, sourceId: "30:NO.1"}
      - {sourceId: "30:G1"}
      - {sourceId: "30:G1", repeat: false}
      - {repeat: false}
      - {repeat: false}
      - {repeat: true}
      - {sourceId: "30:NO.1"}

  - name: a postback is known by its time and content
    request:
      json:
        object: page
        entry:
          - id: "10"
            messaging:
              - &postback {sender: {id: "77"}, timestamp: 5, postback: {payload: tea}}
              - {<<: *postback, postback: {payload: milk}}
              - *postback
    events: [{eventKind: page.postback, repeat: false}, {repeat: false}, {repeat: true}]
