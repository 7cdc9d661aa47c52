cases:
  - name: a payment
    request:
      json: {merchant_id: M1, event_id: "event-{!unique}", type: payment.updated, data: {type: payment, id: P1}}
    events: [{eventKind: payment.updated, account: M1, objectKind: payment, sourceId: P1}]

  - name: an order's changes are one object's
    request:
      json: {merchant_id: M1, type: order.updated, data: {type: order_updated, id: O1}}
    events: [{objectKind: order, sourceId: O1}]

  - name: an event with no id is about the merchant
    request:
      json: {merchant_id: M1, type: catalog.version.updated, data: {type: catalog, id: ""}}
    events: [{objectKind: merchant, sourceId: M1}]

  - name: an order's custom attribute is an object of its own
    request:
      json: {type: order.custom_attribute.owned.deleted, data: {type: custom_attribute, id: A1}}
    events: [{objectKind: custom_attribute, sourceId: A1, deletion: true}]
