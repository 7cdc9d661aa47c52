cases:
  - name: CloudEvents
    request:
      json:
        - {id: "a{!unique}", type: qbo.invoice.updated.v1, intuitentityid: "31", intuitaccountid: "900"}
        - {id: "b{!unique}", type: qbo.customer.deleted.v1, intuitentityid: "4", intuitaccountid: "900"}
    events:
      - {eventKind: qbo.invoice.updated.v1, eventId: "31:a1", account: 900, objectKind: invoice, sourceId: 31}
      - {objectKind: customer, sourceId: 4, deletion: true}

  - name: the older format takes the account from the parent
    request:
      json:
        eventNotifications:
          - {realmId: "900", dataChangeEvent: {entities: [{name: Invoice, id: "31", operation: Update}]}}
          - {realmId: "901", dataChangeEvent: {entities: [{name: Customer, id: "4", operation: Merge, deletedId: "5"}]}}
    events:
      - {eventKind: Invoice.Update, eventId: "", account: 900, objectKind: invoice, sourceId: 31}
      - {account: 901, sourceId: 4, deletion: false}
      - {account: 901, sourceId: 5, deletion: true}

  - name: a merge ends the other customer
    request:
      json: [{id: c, type: qbo.customer.merged.v1, intuitentityid: "4", intuitaccountid: "900", data: {deletedid: "5"}}]
    events:
      - {objectKind: customer, sourceId: 4, deletion: false}
      - {objectKind: customer, sourceId: 5, deletion: true, repeat: false}
