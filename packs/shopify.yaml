# Shopify webhooks. The secret is the app's client secret.
# Each shop is an account, named by its myshopify.com domain.
namespace: shopify

vars:
  SHOPIFY_API_VERSION: 2026-07

signature:
  algorithm: hmac-sha256
  secret: SHOPIFY_CLIENT_SECRET
  from: header:X-Shopify-Hmac-Sha256
  encoding: base64
  or:
    - {algorithm: hmac-sha256, from: "header:Shopify-Hmac-Sha256", encoding: base64}

envelope:
  # A webhook's topic is products/update. An Events delivery has the topic Product and the action update.
  eventKind:
    first:
      - &topic {first: ["header:X-Shopify-Topic", {from: "header:Shopify-Topic", pattern: ".+/.+"}]}
      - [&type {first: ["header:Shopify-Topic", .topic]}, {first: [.action, "header:Shopify-Action"]}]
  # All the deliveries that one action causes share their event id.
  eventId:
    first:
      - header:X-Shopify-Webhook-Id
      - header:Shopify-Webhook-Id
      - all: [{first: ["header:X-Shopify-Event-Id", "header:Shopify-Event-Id"]}, "{!sha256(toJSON(payload))}"]
  account: &shop {first: ["header:X-Shopify-Shop-Domain", "header:Shopify-Shop-Domain"]}
  rules:
    - {match: shop/redact, objectKind: shop, sourceId: *shop, deletion: true}
    - {match: ["app/*", "shop/*"], objectKind: shop, sourceId: *shop}
    # A guest has no id.
    - match: customers/redact
      objectKind: customer
      sourceId: &customer {first: [.customer.id, .customer.email, .customer.phone]}
      deletion: true
    - {match: customers/data_request, objectKind: customer, sourceId: *customer}
    - match: customers/merge
      when: payload.status == "completed"
      objectKind: customer
      sourceId: {from: .admin_graphql_api_customer_kept_id, pattern: &last-part "[^/]+$"}
      also: {sourceId: {from: .admin_graphql_api_customer_deleted_id, pattern: *last-part}, deletion: true}
    - match: ["customer.*", "customers/*", "customers_*"]
      when: payload.id == null && (payload.customer_id ?? payload.customerId) != null
      objectKind: customer
      sourceId: {from: {first: [.customer_id, .customerId]}, pattern: *last-part}
    - match: "orders/*"
      when: payload.id == null && (payload.order_edit.order_id ?? payload.order_id) != null
      objectKind: order
      sourceId: {first: [.order_edit.order_id, .order_id]}
    - match: inventory_levels/disconnect
      objectKind: inventory_level
      sourceId: &level [.inventory_item_id, .location_id]
      deletion: true
    - {match: "inventory_levels/*", objectKind: inventory_level, sourceId: *level}
    - {match: checkouts/delete, objectKind: checkout, sourceId: &checkout {first: [.token, .id]}, deletion: true}
    - {match: "checkouts/*", objectKind: checkout, sourceId: *checkout}
    - match: "fulfillment_orders/*"
      when: payload.fulfillment_order.id != null
      objectKind: fulfillment_order
      sourceId: .fulfillment_order.id
    # An Events delivery has its object's global id among its variables, or in a header.
    - match: "*.delete"
      when: &has-global-id >-
        any(values(payload.query_variables), string(#) contains "/" + (payload.topic ?? "") + "/")
        || header["Shopify-Resource-Id"] != null
      objectKind: &object
        first:
          - from: *type
            table: {DraftOrder: draft_order, FulfillmentOrder: fulfillment_order, InventoryItem: inventory_item,
                    ProductVariant: variant}
          - {from: *type, lower: true}
      sourceId: &global-id
        from:
          first:
            - '{!find(values(payload.query_variables), string(#) contains "/" + (payload.topic ?? "") + "/")}'
            - header:Shopify-Resource-Id
        pattern: *last-part
      deletion: true
    - {match: "*.*", when: *has-global-id, objectKind: *object, sourceId: *global-id}
    # A webhook's topic starts with its resource in the plural, and the body is that resource.
    - match: ["*/delete", "*/destroy"]
      when: &has-id (payload.id ?? payload.admin_graphql_api_id) != null
      objectKind: &resource
        first:
          - {from: {from: *topic, pattern: "^[^/]+"}, table: {companies: company}}
          - {from: *topic, pattern: "^([^/.]+?)s?(?:[/.]|$)"}
      sourceId: &id {first: [.id, .admin_graphql_api_id]}
      deletion: true
    - {match: "*", when: *has-id, objectKind: *resource, sourceId: *id}
    - {match: "*", objectKind: shop, sourceId: *shop}

credentials:
  shopify:
    per: account # with the shop's address as its baseUrl
    headers: {X-Shopify-Access-Token: SHOPIFY_ACCESS_TOKEN}
    limits:
      default: 1000/10s # cost points, at the lowest plan's 100 a second
    outcomes:
      - {status: 402, then: unauthorized} # the shop is frozen until it pays
      - {status: 423, then: unauthorized} # the shop is locked
      # GraphQL reports failure inside a 200.
      - {status: 200, when: 'any(body.errors ?? [], .extensions.code == "THROTTLED")', then: throttled, wait: 2s}
      - {status: 200, when: 'any(body.errors ?? [], .extensions.code == "ACCESS_DENIED")', then: forbidden}
      - {status: 200, when: 'any(body.errors ?? [], .extensions.code == "INTERNAL_SERVER_ERROR")', then: retry}
      - {status: 200, when: 'len(body.errors ?? []) > 0', then: fail}

x-read: &read
  credential: shopify
  maxIds: 50
  cost: 50
  records: .data.nodes
  recordId: .id
  checkDeletions: ["*/delete", "*.delete"] # a customer who is to be redacted can still be read

reads:
  product:
    <<: *read
    id: gid://shopify/Product/{!sourceId}
    http:
      path: &graphql /admin/api/${SHOPIFY_API_VERSION}/graphql.json
      json:
        query: >-
          query($ids: [ID!]!) { nodes(ids: $ids) { id
          ... on Product { title handle status vendor productType tags updatedAt } } }
        variables: &ids {ids: "{!ids}"}
  order:
    <<: *read
    id: gid://shopify/Order/{!sourceId}
    http:
      path: *graphql
      json:
        query: >-
          query($ids: [ID!]!) { nodes(ids: $ids) { id
          ... on Order { name displayFinancialStatus displayFulfillmentStatus cancelledAt tags updatedAt } } }
        variables: *ids
  customer:
    <<: *read
    id: gid://shopify/Customer/{!sourceId}
    http:
      path: *graphql
      json:
        query: >-
          query($ids: [ID!]!) { nodes(ids: $ids) { id
          ... on Customer { firstName lastName state tags updatedAt } } }
        variables: *ids
  collection:
    <<: *read
    id: gid://shopify/Collection/{!sourceId}
    http:
      path: *graphql
      json:
        query: "query($ids: [ID!]!) { nodes(ids: $ids) { id ... on Collection { title handle updatedAt } } }"
        variables: *ids
