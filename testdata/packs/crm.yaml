# The pack of the Go examples.
namespace: crm
signature: none
envelope:
  eventKind: .type
  rules: [{match: "contact.*", objectKind: contact, sourceId: .id}]
routes: [{match: "contact.*", flow: welcome, retry: {backoff: 10ms}}]
flows:
  welcome: {external: true}
