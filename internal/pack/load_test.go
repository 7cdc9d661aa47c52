package pack_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/packs"
)

const cleanPack = `namespace: crm
signature: {algorithm: hmac-sha256, secret: CRM_SECRET, from: "header:X-Signature"}
envelope:
  eventKind: .type
  rules:
    - {match: "contact.*", objectKind: contact, sourceId: .id}
    - {match: "lead.*", objectKind: contact, sourceId: .id}
routes:
  - {match: "contact.*", flow: sync}
flows:
  sync:
    steps:
      - log: |
          first line
          second line
      - http: {url: "http://crm.test/a?b=1", json: {z: 9007199254740993, a: 19.10, zip: 007, "on": no}}
`

func storedForm(t testing.TB, yaml string) string {
	t.Helper()
	p, err := pack.Parse("crm.yaml", []byte(yaml))
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := p.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

func writeFiles(t *testing.T, files map[string]string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestFreeFormValuesKeepTheirOrderAndDigits(t *testing.T) {
	const want = `{"z":9007199254740993,"a":19.10,"zip":"007","on":"no"}`
	if got := storedForm(t, cleanPack); !strings.Contains(got, want) {
		t.Errorf("want %s in %s", want, got)
	}
}

func TestUntidyPacksLoadLikeCleanOnes(t *testing.T) {
	for name, yaml := range map[string]string{
		"CRLF":             strings.ReplaceAll(cleanPack, "\n", "\r\n"),
		"BOM":              "\ufeff" + cleanPack,
		"no final newline": strings.TrimSpace(cleanPack),
		"comments": "# ours\n" + strings.ReplaceAll(cleanPack, "routes:\n",
			"routes: # {!all}\n\n  # of them\n"),
		"document marks": "---\n" + cleanPack + "---\n",
		"a list of one":  strings.Replace(cleanPack, "CRM_SECRET", "[CRM_SECRET]", 1),
		"anchors": "x-contact: &contact {objectKind: contact, sourceId: .id, match: other}\n" +
			strings.ReplaceAll(cleanPack, "objectKind: contact, sourceId: .id", "<<: *contact"),
	} {
		if got, want := storedForm(t, yaml), storedForm(t, cleanPack); got != want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
}

func TestEveryMistakeIsReportedOnce(t *testing.T) {
	_, err := pack.Parse("crm.yaml", []byte(`namespace: CRM
signature: {algorithm: hmac-sha265, secrte: S, from: "header:X-Signature"}
envelope:
  eventKind: [.type, {frist: [.a]}]
  eventId: id
  rules:
    - {match: a, objectKind: a, sourceId: ..id}
    - {match: b, objectKind: b}
routes:
  - {match: "a.*", flow: snyc, coalesce: 5}
  - {match: "a.b*", flwo: sync, when: paylod.x}
flows:
  sync:
    concurrency: many
    steps:
      - http:
          url: http://crm.test
          json: {!payload}
namespace: again
`))
	want := []string{
		`crm.yaml:1: namespace: "CRM" must be`,
		`crm.yaml:2: signature: unknown key "secrte"; did you mean "secret"?`,
		`crm.yaml:2: signature.algorithm: unknown value "hmac-sha265"; did you mean "hmac-sha256"?`,
		`crm.yaml:4: envelope.eventKind[1]: unknown key "frist"; did you mean "first"?`,
		`crm.yaml:5: envelope.eventId: "id" is fixed text`,
		`crm.yaml:7: envelope.rules[0].sourceId: "..id" is not a path`,
		`crm.yaml:8: envelope.rules[1].sourceId: is required`,
		`crm.yaml:10: routes[0].coalesce: "5" is not a duration`,
		`crm.yaml:10: routes[0].flow: no flow is named "snyc"; did you mean "sync"?`,
		`crm.yaml:11: routes[1]: unknown key "flwo"; did you mean "flow"?`,
		`crm.yaml:11: routes[1].when: {!paylod.x}`,
		`crm.yaml:11: routes[1].match: is never reached, since routes[0]`,
		`crm.yaml:14: flows.sync.concurrency: must be a number, not text`,
		`crm.yaml:18: put quotes around`,
		`crm.yaml:19: "namespace" is already set on line 1`,
	}
	if !slices.EqualFunc(strings.Split(fmt.Sprint(err), "\n"), want, strings.HasPrefix) {
		t.Errorf("got:\n%v\nwant:\n%s", err, strings.Join(want, "\n"))
	}
}

func TestMistakesNameTheirCause(t *testing.T) {
	const head, from = "namespace: n\n", `from: "header:S"`
	const unsigned = head + "signature: none\n"
	const flow = "flows: {f: {external: true}}\n"
	const flows = "flows: {f: {external: true}, g: {external: true}}\n"
	bomb := "x-0: &a0 [a, a, a, a, a, a, a, a]\n"
	for i := range 20 {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 8))
	}
	for _, tc := range [][2]string{
		{"", "the file is empty"},
		{"- a", "a pack is a map"},
		{head, "signature: is required"},
		{head + "signature: false", "must be a map, or none"},
		{unsigned + "---\n" + unsigned, "p.yaml:4: a second document"},
		{"version: 2\nnew: key", "format 2"},
		{"extends: " + packs.Names()[0] + "x", `did you mean "` + packs.Names()[0]},
		{head + "a: {url: http://x/{!id}}", "p.yaml:2: put quotes around"},
		{head + "routes:\n  - match: *.created", "starts with *"},
		{head + "routes:\n\t- a", "not tabs"},
		{"namespace:\u00a0n\n# a note\nsignature: none", "line 1 has a no-break space"},
		{head + "signature: {algorithm: token, secret: S, once: true, " + from + "}", "the same for every event"},
		{
			head + "signature: {algorithm: hmac-sha1, secret: S, once: true, " + from + "}\n" +
				"envelope: {eventKind: k, rules: {match: k, objectKind: o, sourceId: .a, also: {sourceId: .b}}}",
			"no rule can have also",
		},
		{head + "signature: [a]", "must be a map, or none"},
		{unsigned + flow + "routes: [" + strings.Repeat("{},", 10_001) + "]", "10000 routes"},
		{head + "a: \xe9t\xe9", "UTF-8"},
		{head + "signature: {algorithm: sha256, secret: S, " + from + "}", "must hold {!secret}"},
		{head + "signature: {algorithm: hmac-sha1, secret: S, signed: body, " + from + "}", "is fixed text"},
		{
			head + `signature: {algorithm: hmac-sha1, secret: S, signed: "{!timestamp}", ` + from + "}",
			"no timestamp key",
		},
		{head + "signature: {algorithm: token, secret: 'a+b=', " + from + "}", "never its value"},
		{unsigned + "handshakes: {h: {text: hi}}", "every event would be taken for a handshake"},
		{unsigned + "handshakes: {h: {method: GET, sign: 'query:c'}}", "anyone could have any text signed"},
		{unsigned + "status: 302", "from 200 to 299"},
		{unsigned + "envelope: {eventKind: {from: .a, pattern: '('}}", "eventKind.pattern"},
		{unsigned + flow + "routes: [{match: a, flow: f, also: [{flow: f}]}]", "already feeds"},
		{
			unsigned + flows + "routes: [{match: a, flow: f}, {match: b, flow: g, also: [{flow: f}]}]",
			`routes[1].also[0].flow: "f" is also the flow of routes[0]`,
		},
		{
			unsigned + flows + "routes: [{match: b, flow: g, also: [{flow: f}]}, {match: a, flow: f}]",
			"put it under flow in every route",
		},
		{unsigned + flow + "routes: [{match: a, flow: f, coalesce: 1s, ordered: false}]", "ordered: false"},
		{unsigned + flow + "routes: [{match: a, flow: f, retry: {attempts: 1.5}}]", "whole number"},
		{unsigned + "vars: {HOST: a}\nx-a: ${HOTS}", `did you mean "HOST"`},
		{unsigned + "vars:\n  SLUICE_TEST_UNSET:", "has no default"},
		{unsigned + "# " + strings.Repeat("a", 768<<10), "larger than the limit"},
		{unsigned + bomb, "aliases expanded"},
		{unsigned + "x-a: &a [*a]", "aliases expanded"},
		{unsigned + "x-a: " + strings.Repeat("[", 100) + strings.Repeat("]", 100), "64 levels"},
		{
			unsigned + "vars: {A: " + strings.Repeat("a", 9000) + "}\nx-a: " + strings.Repeat("${A}", 9000),
			"vars add more",
		},
	} {
		if _, err := pack.Parse("p.yaml", []byte(tc[0])); err == nil || !strings.Contains(err.Error(), tc[1]) {
			t.Errorf("%.90q: got %v, want %q", tc[0], err, tc[1])
		}
	}
}

func TestARouteBehindAFilterIsReachable(t *testing.T) {
	storedForm(t, "namespace: n\nwebhook: false\nflows: {f: {external: true}}\n"+
		`routes: [{match: "*", flow: f, when: payload.vip == true}, {match: "a.b", flow: f}, {match: "a.*", flow: f}]`)
}

func TestVarsTakeTheEnvironmentsValueOrTheirDefault(t *testing.T) {
	const yaml = `namespace: crm-${STAGE}
webhook: false
vars: {STAGE: dev, TRIES: 3, TENANT: "1"}
routes: [{match: "*", flow: f, retry: {attempts: "${TRIES}"}}]
flows:
  f: {steps: [{http: {url: "http://crm.test", json: ["${TENANT}", "${TRIES}", "$${STAGE}", "${!payload.price}"]}}]}
`
	check := func(namespace string, attempts int, body string) {
		t.Helper()
		p, err := pack.Parse("p.yaml", []byte(yaml))
		if err != nil {
			t.Fatal(err)
		}
		got := string(p.Flows["f"].Steps[0].HTTP.JSON)
		if p.Namespace != namespace || p.Routes[0].Retry.Attempts != attempts || got != body {
			t.Errorf("got %s, %d, %s", p.Namespace, p.Routes[0].Retry.Attempts, got)
		}
	}
	check("crm-dev", 3, `["1",3,"${STAGE}","${!payload.price}"]`)
	t.Setenv("STAGE", "prod")
	t.Setenv("TRIES", "9")
	t.Setenv("TENANT", `2", "x`)
	check("crm-prod", 9, `["2\", \"x",9,"${STAGE}","${!payload.price}"]`)
}

func TestLoadDirReadsAKubernetesMount(t *testing.T) {
	dir := writeFiles(t, map[string]string{
		"..2027_01_01/crm.yaml": cleanPack,
		"shop.YML":              "namespace: shop\nwebhook: false",
		"shop.test.yaml":        "cases: []",
		".#shop.yml":            "an editor's lock",
		"README.md":             "# Packs",
	})
	for link, target := range map[string]string{"..data": "..2027_01_01", "crm.yaml": "..data/crm.yaml"} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Fatal(err)
		}
	}
	loaded, err := pack.LoadDir(dir)
	if err != nil || len(loaded) != 2 || loaded[0].Namespace != "crm" || loaded[1].Namespace != "shop" {
		t.Errorf("got %v, %v", loaded, err)
	}
}

func TestLoadDirReportsEveryFile(t *testing.T) {
	loaded, err := pack.LoadDir(
		writeFiles(t, map[string]string{"a.yaml": cleanPack, "b.yaml": cleanPack, "c.yaml": "namespace: c"}))
	want := regexp.MustCompile(
		`^\S+b.yaml:1: \S+a.yaml and \S+b.yaml both have the namespace "crm"\n\S+c.yaml:1: signature: is required`)
	if loaded != nil || !want.MatchString(fmt.Sprint(err)) {
		t.Errorf("got %v, %v", loaded, err)
	}
}

func TestDecodeRefusesWhatItCannotRun(t *testing.T) {
	for stored, want := range map[string]string{
		`{"version":2,"namespace":{"new":"shape"}}`:               "format 2",
		`{"version":1,"namespace":"n","webhook":false,"novel":1}`: "novel",
		`{"version":1,"namespace":"n"}`:                           "signature: is required",
		`{`:                                                       "decode pack",
	} {
		if _, err := pack.Decode([]byte(stored)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", stored, err, want)
		}
	}
}

func TestMatchAgreesWithARegularExpression(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`[ab.*?]{0,6}`).Draw(t, "pattern")
		kind := rapid.StringMatching(`[ab.*?]{0,6}`).Draw(t, "kind")
		want := regexp.MustCompile(
			"^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(kind)
		if pack.Match(pattern, kind) != want {
			t.Fatalf("want %v", want)
		}
	})
}

// Whatever loads must come back the same from its stored form.
func FuzzParse(f *testing.F) {
	f.Add([]byte(cleanPack))
	for _, name := range packs.Names() {
		source, _ := packs.Source(name)
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, yaml []byte) {
		p, err := pack.Parse("p.yaml", yaml)
		if err != nil {
			return
		}
		stored, err := p.Encode()
		if err != nil {
			t.Fatal(err)
		}
		decoded, err := pack.Decode(stored)
		if err != nil {
			t.Fatalf("%v in %s", err, stored)
		}
		if again, _ := decoded.Encode(); !bytes.Equal(stored, again) {
			t.Fatalf("%s came back as %s", stored, again)
		}
	})
}

func FuzzField(f *testing.F) {
	for _, seed := range []string{".", ".a.b", `$.a["b.c"][0]`, "^^.id", "header:x-a", "query:a.b", ".@this", ".#"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var field, again pack.Field
		if field.UnmarshalText([]byte(text)) != nil {
			return
		}
		if err := again.UnmarshalText([]byte(field.String())); err != nil || again != field {
			t.Fatalf("%q came back as %v, %v", text, again, err)
		}
		// No key is taken for one of gjson's operators.
		const doc = `{"\u0000\u0001":[1]}`
		if key, _ := field.Path.Cut(); key != "" && key != "\x00\x01" && field.Path.In(doc).Exists() {
			t.Fatalf("%q finds %s", text, field.Path.In(doc).Raw)
		}
	})
}
