package mapping_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/intake/mapping"
	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/internal/pack"
)

func TestMain(m *testing.M) { leak.Check(m) }

const (
	plain = `{eventKind: .type, eventId: .eventId, rules: [{match: "contact.*", objectKind: contact, sourceId: .id}]}`
	form  = "application/x-www-form-urlencoded"
)

func newParser(t testing.TB, envelope string) *mapping.EnvelopeParser {
	t.Helper()
	p, err := pack.Parse("p.yaml", []byte("namespace: n\nwebhook: false\nenvelope: "+envelope))
	if err != nil {
		t.Fatal(err)
	}
	parser, err := mapping.NewEnvelopeParser(p.Envelope)
	if err != nil {
		t.Fatal(err)
	}
	return parser
}

func post(contentType, body string) mapping.Request {
	header := http.Header{"Content-Type": {contentType}, "X-Topic": {"orders/create"}}
	return mapping.Request{
		Method: http.MethodPost, URL: "https://h.test/hooks/n?shop=a%20b", Header: header, Body: []byte(body),
	}
}

func parse(t *testing.T, envelope string, req mapping.Request) []mapping.Event {
	t.Helper()
	events, err := newParser(t, envelope).Parse(req)
	if err != nil {
		t.Fatal(err)
	}
	return events
}

func TestItemsThatShareTheirRequestsIDAreNotRepeats(t *testing.T) {
	for _, tc := range []struct{ envelope, body, want string }{
		{`eventId: "header:X-Topic"`, `[{},{"a":1},{}]`, "orders/create orders/create#2 orders/create#3"},
		{`eventId: "header:X-Topic"`, `{}`, "orders/create"},
		{`eventId: {first: [.id, "query:shop"]}`, `[{"id":1},{},{"id":1},{}]`, "1 a b 1 a b#2"},
		{`eventId: $.id, items: ".a[].b[]"`, `{"id":7,"a":[{"b":[{},{}]},{"b":[{}]}]}`, "7 7#2 7#3"},
		{`eventId: ^.id, items: .b`, `[{"id":7,"b":[{},{}]},{"id":8,"b":[{},{}]}]`, "7 7#2 8 8#2"},
		{`eventId: [^.id, .id], items: .b`, `{"id":7,"b":[{"id":1},{"id":2},{"id":1}]}`, "7:1 7:2 7:1"},
	} {
		var ids []string
		for _, e := range parse(t, "{eventKind: k, "+tc.envelope+"}", post("", tc.body)) {
			ids = append(ids, e.EventID)
		}
		if got := strings.Join(ids, " "); got != tc.want {
			t.Errorf("%s on %s: got %q, want %q", tc.envelope, tc.body, got, tc.want)
		}
	}
}

func TestEventIDNeverShrinksToWhatEventsShare(t *testing.T) {
	const envelope = `{eventKind: .type, account: .shop, ` +
		`rules: [{match: "*", objectKind: o, sourceId: {first: [.id, .sku]}}], ` +
		`eventId: [v1, .type, .shop, {first: [.id, .sku]}, .seq, .at]}`
	for body, want := range map[string]string{
		`{"type":"t","shop":"s","id":1,"seq":2,"at":3}`: "v1:t:s:1:2:3",
		`{"type":"t","sku":1,"seq":2}`:                  "v1:t::1:2:",
		`{"type":"t","shop":"s","id":1}`:                "",
		`{"sku":1}`:                                     "",
		`{}`:                                            "",
	} {
		if got := parse(t, envelope, post("", body))[0].EventID; got != want {
			t.Errorf("%s: got %q, want %q", body, got, want)
		}
	}
	const onePerObject = `{eventKind: .type, eventId: [.type, .id], ` +
		`rules: [{match: "*", objectKind: o, sourceId: .id}]}`
	if got := parse(t, onePerObject, post("", `{"type":"t","id":1}`))[0].EventID; got != "t:1" {
		t.Errorf("an id with all its parts is %q", got)
	}
}

func TestEachSelectorGivesItsText(t *testing.T) {
	const body = `{"a":"x","n":19.10,"yes":true,"none":null,"empty":"",` +
		`"o":{"k.k":["p","q"],"*":"star","@this":"at"},"colon":"a:b\\","\u0065":"\u00e9"}`
	for _, tc := range []struct{ selector, asKind, asID string }{
		{".a", "x", "x"},
		{"$.a", "x", "x"},
		{"^.a", "", ""},
		{".n", "19.10", "19.10"},
		{".yes", "true", "true"},
		{".e", "é", "é"},
		{".o", "", ""},
		{`'.o["k.k"][1]'`, "q", "q"},
		{".o.*", "star", "star"},
		{".o.@this", "at", "at"},
		{"header:x-topic", "orders/create", "orders/create"},
		{"query:shop", "a b", "a b"},
		{"word", "word", "word"},
		{"[.none, .a, .empty, .n]", "x.19.10", ":x::19.10"},
		{"[.colon, .a]", `a:b\.x`, `a\:b\\:x`},
		{"[.none, .missing]", "", ""},
		{"{all: [.a, .none]}", "", ""},
		{"{all: [w, .a]}", "w.x", "w:x"},
		{"{first: [.none, .empty, .o, [.missing], .a, .n]}", "x", "x"},
		{"{from: 'header:X-Topic', pattern: '^(.+)s/'}", "order", "order"},
		{"{from: .a, pattern: y}", "", ""},
		{"{from: X, lower: true, table: {x: found}}", "found", "found"},
		{"{from: .n, table: {x: found}}", "", ""},
		{`'{!upper(payload.a)}-{!query.shop}-{!header["X-Topic"]}'`, "X-a b-orders/create", "X-a b-orders/create"},
		{`'a{!payload.missing}'`, "", ""},
	} {
		e := parse(t, fmt.Sprintf("{eventKind: %s, account: %[1]s}", tc.selector), post("", body))[0]
		if e.EventKind != tc.asKind || e.Account != tc.asID || e.Fault != "" {
			t.Errorf("%s: got %q, %q, %q; want %q, %q", tc.selector, e.EventKind, e.Account, e.Fault, tc.asKind,
				tc.asID)
		}
	}
}

func TestNestedItemsSeeTheirParents(t *testing.T) {
	events := parse(t, `{items: [".a[].b[].c[]", ".a[].d[]"], eventKind: [$.top, ^^.n, ^.n, .n]}`, post("", `{"a":[
		{"b":[{"c":[{"n":3},{"n":4}],"n":2},{"n":5}],"d":{"n":6},"n":1},
		{"n":7,"b":[]},
		{"n":8,"unforeseen":[1]}],"top":"t"}`))
	var got []string
	for _, e := range events {
		got = append(got, e.EventKind+" "+string(e.Payload))
	}
	want := []string{
		`t.1.2.3 {"n":3}`, `t.1.2.4 {"n":4}`, `t.1.5 {"n":5}`, `t.1.6 {"n":6}`, `t.8 {"n":8,"unforeseen":[1]}`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestABadItemDoesNotFailItsNeighbours(t *testing.T) {
	long := strings.Repeat("9", mapping.MaxIDBytes)
	events := parse(t, `{eventKind: .type, rules: [
		{match: sum, when: payload.id + 1 > 2, objectKind: sum, sourceId: .id}, `+
		`{match: c, objectKind: c, sourceId: .id}]}`,
		post("",
			`[{"type":"c"}, {"type":"other","id":1}, 7, {"type":"c","id":9`+long+`}, `+
				`{"type":"sum","id":{}}, {"type":"c","id":`+long+`}]`))
	want := []string{"no sourceId", "unmapped", "unmapped", "the sourceId is longer", "payload.id + 1", long}
	matches := func(e mapping.Event, want string) bool {
		return e.Unmapped == (want == "unmapped") && (e.Unmapped || strings.Contains(e.Fault+e.SourceID, want))
	}
	if !slices.EqualFunc(events, want, matches) {
		t.Errorf("got %.60v", events)
	}
}

func TestAnIDThatIsNotUTF8IsAFault(t *testing.T) {
	req := mapping.Request{
		URL: "https://h.test/hooks/n?bad=a%FF&good=%C3%A9", Header: http.Header{"X-Bad": {"a\xfe"}}, Body: []byte("{}"),
	}
	for _, tc := range []struct{ account, sourceID, want string }{
		{`"query:good"`, `"query:good"`, ""},
		{`"query:good"`, `"query:bad"`, "the sourceId is not valid UTF-8"},
		{`"query:good"`, `{from: "query:bad", lower: true}`, "the sourceId is not valid UTF-8"},
		{`"header:X-Bad"`, `"query:good"`, "the account is not valid UTF-8"},
	} {
		e := parse(t,
			fmt.Sprintf(`{eventKind: k, account: %s, rules: [{match: k, objectKind: c, sourceId: %s}]}`,
				tc.account, tc.sourceID),
			req)[0]
		if e.Fault != tc.want || !utf8.ValidString(e.Account+e.SourceID) {
			t.Errorf("%+v: got %q of %q with the fault %q", tc, e.SourceID, e.Account, e.Fault)
		}
	}
}

func TestAMergeGivesEachObjectItsOwnEvent(t *testing.T) {
	const envelope = `{eventKind: .type, eventId: .n, rules: [{match: merge, objectKind: c, sourceId: .id,
		also: [{sourceId: .gone, deletion: true}, {objectKind: owner, sourceId: .id}, {sourceId: .missing}]}]}`
	const body = `{"type":"merge","n":5,"id":1,"gone":[1,2,"3",2]}`
	describe := func(events []mapping.Event) (text string) {
		for _, e := range events {
			text += fmt.Sprint(e.EventID, " ", e.ObjectKind, e.SourceID, " ", e.Deletion, "; ")
		}
		return text
	}
	got := describe(parse(t, envelope, post("", body)))
	if got != "5 c1 false; 5/c/2 c2 true; 5/c/3 c3 true; 5/owner/1 owner1 false; " {
		t.Errorf("got %s", got)
	}
	got = describe(newParser(t, envelope).Remap("merge", []byte(body)))
	if got != " c1 false;  c2 true;  c3 true;  owner1 false; " {
		t.Errorf("remapped to %s", got)
	}
}

func TestUntidyBodiesGiveTheSameEvent(t *testing.T) {
	const event = `{"id":"é 1","type":"contact.new"}`
	parser := newParser(t, "{formField: payload, "+plain[1:])
	for name, req := range map[string]mapping.Request{
		"a producer's":    {Body: []byte(event)},
		"no Content-Type": post("", event),
		"JSON as a form":  post(form, event),
		"a charset":       post("application/json; charset=UTF-8", event),
		"a broken label":  post("application/json; charset", event),
		"a BOM and CRLF":  post("application/json", "\ufeff\r\n"+event+"\r\n"),
		"Latin-1":         post("application/json; charset=iso-8859-1", strings.Replace(event, "é", "\xe9", 1)),
		"a form":          post(form, "type=contact.new&id=%C3%A9+1"),
		"a Latin-1 form":  post(form+"; charset=iso-8859-1", "type=contact.new&id=%E9+1"),
		"JSON in a form":  post(form, "payload=%7B%22id%22%3A%22%C3%A9+1%22%2C%22type%22%3A%22contact.new%22%7D"),
	} {
		events, err := parser.Parse(req)
		if err != nil || len(events) != 1 || events[0].SourceID != "é 1" || string(events[0].Payload) != event {
			t.Errorf("%s: got %+v, %v", name, events, err)
		}
	}
	if events := parse(t, plain, post("", " [ ] ")); len(events) != 0 {
		t.Errorf("an empty array gave %v", events)
	}
	if got := string(parse(t, plain, post(form, "a=1&a=%3C2%3E&b"))[0].Payload); got != `{"a":["1","<2>"],"b":""}` {
		t.Errorf("repeated fields gave %s", got)
	}
}

func TestUnreadableBodiesNameTheirCause(t *testing.T) {
	nested := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
	items := func(n int) string { return "[" + strings.Repeat("{},", n-1) + "{}]" }
	parser := newParser(t,
		`{eventKind: k, rules: [{match: "*", objectKind: c, sourceId: .id, also: {sourceId: .ids}}]}`)
	var manyIDs strings.Builder
	for i := range 9000 {
		fmt.Fprint(&manyIDs, i, ",")
	}
	for _, tc := range []struct{ contentType, body, want string }{
		{"", " ", "empty"},
		{"", "42", "neither"},
		{"", `{"a":1,}`, "at byte 8"},
		{"", "{}\n{}", "after top-level value"},
		{"", "{\"a\":\"\xe9\"}", "not UTF-8"},
		{"text/plain; charset=morse", "{}", "charset"},
		{form, "// a=1\n{}", "neither"},
		{form, "a=%zz", "malformed"},
		{form, "a=%E9", "not UTF-8"},
		{"", nested(mapping.MaxDepth), ""},
		{"", `["\"` + strings.Repeat("[", 999) + `"]`, ""},
		{"", nested(mapping.MaxDepth + 1), "nests deeper"},
		{"", strings.Repeat("[", 25<<20), "nests deeper"},
		{"", items(mapping.MaxItems), ""},
		{"", items(mapping.MaxItems + 1), "10000 events"},
		{"", `{"ids":[` + manyIDs.String() + "0]}", "copies pass the limit"},
	} {
		_, err := parser.Parse(post(tc.contentType, tc.body))
		if (err == nil) != (tc.want == "") || !strings.Contains(fmt.Sprint(err), tc.want) {
			t.Errorf("%.30q: got %v, want %q", tc.body, err, tc.want)
		}
	}
}

func TestIDsAbove2To53StayApart(t *testing.T) {
	const second = `{"type":"contact.new", "eventId":9007199254740993, "id":9007199254740993, "price":19.10}`
	events := parse(t, plain,
		post("", `[{"type":"contact.new","eventId":9007199254740992,"id":9007199254740992},`+second+"]"))
	for i, want := range []string{"9007199254740992", "9007199254740993"} {
		if events[i].SourceID != want || events[i].EventID != want {
			t.Errorf("got %+v, want %s", events[i], want)
		}
	}
	if string(events[1].Payload) != second {
		t.Errorf("the payload became %s", events[1].Payload)
	}
}

func TestAnyTextIsAnIDAndOutlivesTheBody(t *testing.T) {
	parser := newParser(t, plain)
	rapid.Check(t, func(t *rapid.T) {
		id := rapid.OneOf(rapid.StringN(1, 50, -1), rapid.StringMatching(`[.*> {!}a]{1,9}`)).Draw(t, "id")
		item := map[string]string{"type": "contact." + id, "id": id}
		for i := range rapid.SampledFrom([]int{0, 20, 300}).Draw(t, "other members") {
			item[fmt.Sprint("a", i)] = "x"
		}
		body, _ := json.Marshal(item)
		events, err := parser.Parse(mapping.Request{Body: body})
		clear(body)
		if err != nil || events[0].SourceID != id || events[0].EventKind != "contact."+id {
			t.Fatalf("got %+v, %v", events, err)
		}
	})
}

func TestDifferentPartsMakeDifferentIDs(t *testing.T) {
	parser := newParser(t, "{eventKind: k, eventId: [.a, .b]}")
	part, seen := rapid.StringMatching(`[a:\\]{0,3}`), map[string]string{}
	rapid.Check(t, func(t *rapid.T) {
		body, _ := json.Marshal(map[string]string{"a": part.Draw(t, "a"), "b": part.Draw(t, "b")})
		events, _ := parser.Parse(mapping.Request{Body: body})
		if other, ok := seen[events[0].EventID]; ok && other != string(body) {
			t.Fatalf("%s and %s share %q", body, other, events[0].EventID)
		}
		seen[events[0].EventID] = string(body)
	})
}

func FuzzParse(f *testing.F) {
	f.Add("", `[{"type":"a","id":1,"ids":[2,"3"]},null,-1e3,"s"]`)
	f.Add("", `{"a":[{"b":[{"id":"\ud800"},true],"id":2}]}`)
	f.Add(form+"; charset=latin1", `payload=%7B%7D&id=%E9`)
	parser := newParser(f, `{formField: payload, items: ".a[].b[]", eventKind: [.type, $.type], eventId: [^.id, .id],
		rules: [{match: "*", when: payload.id != 0, objectKind: c, sourceId: .id, also: {sourceId: .ids}}]}`)
	f.Fuzz(func(t *testing.T, contentType, body string) {
		events, err := parser.Parse(post(contentType, body))
		for _, e := range events {
			if !json.Valid(e.Payload) || !e.Unmapped && e.Fault == "" && e.SourceID == "" {
				t.Fatalf("got %+v with payload %s", e, e.Payload)
			}
		}
		if err != nil && strings.Contains(err.Error(), "not valid JSON") && contentType == "" &&
			json.Valid([]byte(body)) {
			t.Fatal(err)
		}
	})
}
