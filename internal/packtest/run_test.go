package packtest_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/packtest"
)

func TestMain(m *testing.M) { leak.Check(m) }

const crm = `namespace: crm
signature: {algorithm: hmac-sha256, secret: S, from: "header:X-Signature"}
envelope:
  eventKind: .type
  rules:
    - {match: gone, objectKind: contact, sourceId: .id, deletion: true}
    - {match: "*", objectKind: contact, sourceId: .id}
credentials:
  api: {baseUrl: "https://crm.test", oauth2: {tokenUrl: /token, clientId: ID, clientSecret: SECRET}}
databases:
  main: {postgres: DATABASE_URL}
reads:
  contact: {credential: api, http: {path: "/contacts/{!id}"}}
routes:
  - {match: changed, when: payload.echo != true, flow: sync, also: [{flow: tell}]}
  - {match: gone, flow: forget}
flows:
  forget:
    steps:
      - publish: {subject: "contacts.{!event.sourceId}", json: {deleted: true}}
  sync:
    steps:
      - name: saved
        sql: {database: main, query: "insert into contacts values ({!event.sourceId}, {!record.price}) returning row"}
      - http: {url: "https://sink.test/in", json: {row: "{!saved.rows[0].row}", tags: [a, b]}}
  tell:
    steps:
      - publish: {subject: "contacts.{!event.sourceId}", json: {deleted: "{!event.deletion}"}}
`

const changed = `request: {json: {type: changed, id: 7}}
events: [{eventKind: changed, sourceId: 7, flow: sync}]
calls:
  - {method: GET, url: "https://crm.test/contacts/7", reply: {json: {price: 19.10}}}
  - {sql: "insert into contacts  values ($1, $2) returning row", args: ["7", 19.10], reply: {json: [{row: 3}]}}
  - {url: "https://sink.test/in", headers: {content-type: application/json}, json: {row: 3}}
  - {subject: contacts.7, json: {deleted: false}}`

func TestACaseReportsEachDifference(t *testing.T) {
	p, err := pack.Parse("crm.yaml", []byte(crm))
	if err != nil {
		t.Fatal(err)
	}
	with := func(old, replacement string) string { return strings.Replace(changed, old, replacement, 1) }
	for _, tc := range []struct {
		yaml string
		want []string
	}{
		{changed, nil},
		{
			"request: {json: {type: changed, id: 7, echo: true}}\nevents: [{flow: '', outcome: unrouted}]\ncalls: []",
			nil,
		},
		{"request: {json: {type: changed}}\nevents: [{outcome: dead}]", nil},
		{"request: {body: '{'}\nstatus: 400", nil},
		{with("sourceId: 7", "sourceId: 8"), []string{`events[0].sourceId: want "8", got "7"`}},
		{with(`"7", 19.10`, `"7", 19.1`), []string{"calls[1].args[1]: want 19.1, got 19.10"}},
		{
			with("json: {row: 3}}", "json: {tags: [a], new: 1}}"),
			[]string{`calls[2].json.tags: want ["a"], got ["a","b"]`, "calls[2].json.new: want 1, got nothing"},
		},
		{
			with("json: {row: 3}}", "reply: {status: 503}}"),
			[]string{"events[0].outcome: want done, got retry (", "calls[3]: was not made"},
		},
		{"request: {json: {type: gone, id: 7}}\ncalls: []", []string{"calls[0]: want no more calls, got contacts.7"}},
		{
			"request: {json: {type: changed}}\nevents: [{}]",
			[]string{"events[0].outcome: want done, got dead (a rule matched, but"},
		},
		{
			"request: {sign: false, json: {}}\nevents: [{}]",
			[]string{"status: want 200, got 401 (missing_signature", "want 1 events, got 0"},
		},
	} {
		suite, err := packtest.ParseSuite("crm.test.yaml",
			[]byte("cases:\n  - "+strings.ReplaceAll(tc.yaml, "\n", "\n    ")))
		if err != nil {
			t.Fatal(err)
		}
		if got := suite.Run(t.Context(), p, suite.Cases[0]); !slices.EqualFunc(got, tc.want, strings.HasPrefix) {
			t.Errorf("%s\n got %q\nwant %q", tc.yaml, got, tc.want)
		}
	}
}

func TestACaseSeesDeletionsAsARunningFlowDoes(t *testing.T) {
	p, err := pack.Parse("crm.yaml", []byte(`
namespace: crm
signature: none
envelope:
  eventKind: .type
  rules:
    - {match: "gone*", objectKind: contact, sourceId: .id, deletion: true}
    - {match: "*", objectKind: contact, sourceId: .id}
reads:
  contact: {http: {url: "https://crm.test/{!id}"}, deletedWhen: record.stub, checkDeletions: gone}
routes: [{match: "*", flow: sync, also: [{flow: tell}, {flow: try, when: payload.try}]}]
flows:
  try: {record: optional, steps: [{publish: {subject: try, json: ["{!record}"]}}]}
  sync: {steps: [{publish: {subject: sync, json: ["{!event.deletion}", "{!record.n}"]}}]}
  tell: {steps: [{publish: {subject: tell, json: ["{!event.deletion}"]}}]}`))
	if err != nil {
		t.Fatal(err)
	}
	suite, err := packtest.ParseSuite("crm.test.yaml", []byte(`
cases:
  - name: restored
    request: {json: {type: gone, id: 7}}
    events: [{deletion: false}]
    calls: [{reply: {json: {n: 1}}}, {subject: sync, json: [false, 1]}, {subject: tell, json: [true]}]
  - name: absent
    request: {json: {type: gone, id: 7}}
    events: [{deletion: true, outcome: done}]
    calls: [{reply: {status: 404}}, {subject: sync, json: [true, null]}, {subject: tell}]
  - name: unchecked
    request: {json: {type: gone.for.good, id: 7}}
    calls: [{subject: sync, json: [true, null]}, {subject: tell}]
  - name: an update finds a stub
    request: {json: {type: changed, id: 7, try: true}}
    events: [{outcome: deleted}]
    calls: [{reply: {json: {stub: true}}}, {subject: tell}, {subject: try, json: [null]}]`))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range suite.Cases {
		for _, difference := range suite.Run(t.Context(), p, c) {
			t.Errorf("%s: %s", c.Name, difference)
		}
	}
}

func TestACaseThatCannotFailIsAMistake(t *testing.T) {
	for yaml, want := range map[string]string{
		"secrets: {}":                            "cases: is required",
		"cases: [{request: {json: {}}}]":         "expects nothing",
		"cases: [{events: [{sorceId: 1}]}]":      `did you mean "sourceId"`,
		"cases: [{events: [{record: {id: 1}}]}]": "needs calls",
	} {
		if _, err := packtest.ParseSuite("t.yaml", []byte(yaml)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", yaml, err, want)
		}
	}
}
