cases:
  - name: a status callback is about its message
    request:
      headers: {I-Twilio-Idempotency-Token: "token-{!unique}"}
      form: {AccountSid: AC1, MessageSid: SM1, MessageStatus: delivered, To: "+15550100"}
    events: [{eventKind: message.delivered, eventId: token-1, account: AC1, objectKind: message, sourceId: SM1, payload: {To: "+15550100"}}]

  - name: a call
    request:
      form: {AccountSid: AC1, CallSid: CA1, CallStatus: ringing}
    events: [{eventKind: call.ringing, objectKind: call, sourceId: CA1}]

  - name: JSON is signed by its digest
    request:
      json: [{specversion: "1.0", id: EZ1, type: com.twilio.messaging.message.sent, data: {messageSid: SM1}}]
    events: [{eventKind: com.twilio.messaging.message.sent, eventId: "1.0:EZ1", sourceId: SM1}]

  - name: an unknown callback still has an object
    request:
      form: {AccountSid: AC1, Sid: XX1}
    events: [{eventKind: callback, objectKind: resource, sourceId: XX1}]

  - name: a WhatsApp receipt is a message's status like any other
    request:
      form: {AccountSid: AC1, MessageSid: SM1, MessageStatus: read, EventType: READ, ChannelPrefix: whatsapp}
    events: [{eventKind: message.read, objectKind: message, sourceId: SM1}]

  - name: a removed message is gone
    request:
      form: {AccountSid: AC1, EventType: onMessageRemoved, ConversationSid: CH1, MessageSid: IM1}
    events: [{eventKind: onMessageRemoved, objectKind: message, sourceId: IM1, deletion: true}]
