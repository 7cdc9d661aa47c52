package packs_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/intake/mapping"
	"github.com/sluice/sluice/internal/intake/signature"
	"github.com/sluice/sluice/internal/pack"
)

func BenchmarkVerifyAndMap(b *testing.B) {
	// members returns about size bytes of the short members that real bodies have.
	members := func(size int) string {
		var text strings.Builder
		for i := 0; text.Len() < size; i++ {
			fmt.Fprintf(&text,
				`"link_%d_url":"https://api.example.com/repos/example/kitchen/things/%[1]d",`+
					`"count_%[1]d":%[1]d,"open_%[1]d":false,`,
				i)
		}
		return text.String()
	}
	b.Run("1KB", func(b *testing.B) {
		p, err := pack.Parse("p.yaml", []byte(`{namespace: t,
		signature: {algorithm: hmac-sha256, secret: S, from: "header:X-Signature"},
			envelope: {eventKind: .type, eventId: .eventId,
		rules: {match: "contact.*", objectKind: contact, sourceId: .objectId}}}`))
		if err != nil {
			b.Fatal(err)
		}
		verifyAndMap(b, p, "",
			`{"eventId":"e1","type":"contact.updated","properties":{`+members(900)+`"end":0},"objectId":42}`)
	})
	github := func(object string) string {
		return `{"action":"opened","` + object + `":{` + members(18_000) + `"id":1},"repository":{` + members(6_000) +
			`"id":2},"sender":{` + members(1_000) + `"id":3},"installation":{"id":4}}`
	}
	for _, event := range []string{"pull_request", "release"} {
		b.Run("github-25KB-"+event,
			func(b *testing.B) { verifyAndMap(b, extend(b, "github", ""), event, github(event)) })
	}
	b.Run("hubspot-100-events", func(b *testing.B) {
		items := make([]string, 100)
		for i := range items {
			items[i] = fmt.Sprintf(`{"eventId":53183%d,"subscriptionId":3923000,"portalId":48800000,`+
				`"appId":16110000,"occurredAt":1800000000000,`+
				`"subscriptionType":"contact.propertyChange","attemptNumber":0,`+
				`"objectId":13801761%[1]d,"propertyName":"email",`+
				`"propertyValue":"ada@example.com","changeSource":"CRM_UI","sourceId":"userId:1"}`, i)
		}
		verifyAndMap(b, extend(b, "hubspot", ""), "", "["+strings.Join(items, ",")+"]")
	})
}

func verifyAndMap(b *testing.B, p *pack.Pack, event, body string) {
	verifier, err := signature.NewSignatureVerifier("t", p.Signature, oneSecret("sesame"))
	if err != nil {
		b.Fatal(err)
	}
	parser, err := mapping.NewEnvelopeParser(p.Envelope)
	if err != nil {
		b.Fatal(err)
	}
	header := http.Header{"Content-Type": {"application/json"}, "X-Github-Event": {event}}
	draft := signature.Draft{
		Method: http.MethodPost, URL: "https://hooks.example.com/hooks/t", Header: header, Body: []byte(body),
	}
	if err := verifier.Sign(&draft, now); err != nil {
		b.Fatal(err)
	}
	b.SetBytes(int64(len(body)))
	b.ReportAllocs()
	for req := draft.Request(); b.Loop(); {
		if _, err := verifier.Verify(req, now); err != nil {
			b.Fatal(err)
		}
		if events, err := parser.Parse(req); err != nil || events[0].SourceID == "" {
			b.Fatal(events, err)
		}
	}
}
