# HubSpot app webhooks, signed with v3. The secret is the app's client secret.
# The signature covers the URL, so run Sluice with --public-url.
namespace: hubspot

signature:
  algorithm: hmac-sha256
  secret: HUBSPOT_CLIENT_SECRET
  from: header:X-HubSpot-Signature-v3
  encoding: base64
  signed: "{!method}{!url}{!body}{!timestamp}"
  timestamp: {from: "header:X-HubSpot-Request-Timestamp", format: milliseconds}
  url: {unescape: ":/?@!$'()*,;"}

# Generic subscriptions (object.*) name the type by id. Classic ones start with it.
x-object-kind: &object-kind
  first:
    - from: &type-id {first: [.objectTypeId, .fromObjectTypeId]}
      table: {0-1: contact, 0-2: company, 0-3: deal, 0-5: ticket, 0-7: product, 0-8: line_item}
    - *type-id
    - {from: &kind {first: [.subscriptionType, .eventType]}, pattern: "^[^.]+"}

envelope:
  eventKind: *kind
  # eventId alone is not unique, and attemptNumber differs on each retry.
  eventId:
    first:
      - from: [.subscriptionId, .eventId, .occurredAt, .objectTypeId, .objectId, .propertyName,
               .fromObjectId, .toObjectId, .associationType, .associationTypeId, .messageId]
        pattern: "^[^:]*:[^:].*" # only with an eventId
      - all: [.occurredAt, '{!sha256(toJSON(omit(payload, "attemptNumber")))}']
  account: .portalId
  rules:
    - {match: ["*.deletion", "*.privacyDeletion"], objectKind: *object-kind, sourceId: .objectId, deletion: true}
    # The survivor may be a new record. Every other id in the merge is gone.
    - match: "*.merge"
      objectKind: *object-kind
      sourceId: {first: [.newObjectId, .primaryObjectId, .objectId]}
      also:
        - {sourceId: .primaryObjectId, deletion: true}
        - {sourceId: .mergedObjectIds, deletion: true}
    # An association change comes once for each of its two sides.
    - {match: "*", objectKind: *object-kind, sourceId: {first: [.fromObjectId, .objectId]}}

credentials:
  hubspot:
    baseUrl: https://api.hubapi.com
    bearer: HUBSPOT_TOKEN
    limits:
      default: 100/10s # the lowest tier of a private app
    outcomes:
      - {status: 429, when: 'body.policyName == "DAILY"', then: throttled, wait: 15m}
      - {status: 429, then: throttled, wait: 10s}
      - {status: 423, then: throttled, wait: 2s} # locked by a burst of writes
      - {status: 477, then: throttled} # the portal is moving to another data centre

# A merged id is answered under the survivor's, which lists it in hs_merged_object_ids.
x-read: &read
  credential: hubspot
  maxIds: 100
  records: .results
  recordId: .id
  mergedIds: .properties.hs_merged_object_ids
  deletedWhen: record.archived == true
  checkDeletions: "*.deletion" # a merge and a privacy deletion are never undone

reads:
  contact:
    <<: *read
    http:
      path: /crm/v3/objects/contacts/batch/read
      json:
        inputs: &inputs "{!map(ids, ({id: #}))}"
        properties: [email, firstname, lastname, phone, company, lifecyclestage, hs_merged_object_ids]
  company:
    <<: *read
    http:
      path: /crm/v3/objects/companies/batch/read
      json: {inputs: *inputs, properties: [name, domain, hs_merged_object_ids]}
  deal:
    <<: *read
    http:
      path: /crm/v3/objects/deals/batch/read
      json: {inputs: *inputs, properties: [dealname, amount, dealstage, pipeline, closedate, hs_merged_object_ids]}
  ticket:
    <<: *read
    http:
      path: /crm/v3/objects/tickets/batch/read
      json: {inputs: *inputs, properties: [subject, content, hs_pipeline, hs_pipeline_stage, hs_merged_object_ids]}
  product:
    <<: *read
    http:
      path: /crm/v3/objects/products/batch/read
      json: {inputs: *inputs, properties: [name, description, price]}
  line_item:
    <<: *read
    http:
      path: /crm/v3/objects/line_items/batch/read
      json: {inputs: *inputs, properties: [name, quantity, price, amount]}
  by-type-id:
    <<: *read
    objectKinds: ["0-*", "2-*"]
    http:
      path: /crm/v3/objects/{!objectKind}/batch/read
      json: {inputs: *inputs, properties: [hs_merged_object_ids]}
