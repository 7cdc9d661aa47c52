package formula_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/pack/formula"
)

const payload = `{
	"id": 9007199254740993, "price": 19.10, "name": " Zoë <z> ", "on": true, "nothing": null,
	"tags": ["b", "a", "b"], "a.b": 1, "@this": 2, "0": "zero", "trap": "{!secret}",
	"lines": [{"sku": "x", "cost": 0.10}, {"sku": "y", "cost": 0.20}],
	"deep": {"er": {"n": 1e3}}
}`

var (
	names = []string{"payload", "ids", "event"}
	scope = formula.Vars{
		"payload": formula.JSON([]byte(payload)),
		"ids":     formula.List(formula.String("1"), formula.String("2")),
		"event":   formula.Map(formula.Vars{"id": formula.String("e1"), "n": formula.Int(7)}),
		"secret":  formula.String("hunter2"),
	}
)

func eval(src string) (string, error) {
	f, err := formula.Compile(src, names...)
	if err != nil {
		return "", err
	}
	v, err := f.Eval(scope)
	return string(v.AppendJSON(nil)), err
}

func TestFormulasGiveTheirValues(t *testing.T) {
	for _, c := range [][2]string{
		{`payload.id`, `9007199254740993`},
		{`{!payload.price}`, `19.10`},
		{`payload.deep.er.n`, `1e3`},
		{`payload.trap`, `"{!secret}"`},
		{`[payload["a.b"], payload["@this"], payload[0], payload["*"], payload.tags["#"]]`, `[1,2,"zero",null,null]`},
		{
			`[payload.missing.deeper, payload?.id.x, payload.tags[9], payload.tags[-9], null, nil]`,
			`[null,null,null,null,null,null]`,
		},
		{
			`[payload.tags[1], payload.lines[-1].sku, payload.tags[1:], payload.name[1:4], ids[:-1], ids[5:1]]`,
			`["a","y",["a","b"],"Zoë",["1"],[]]`,
		},
		{`event`, `{"id":"e1","n":7}`},
		{`{b: event.n, "a-b": [], (event.id): {}}`, `{"b":7,"a-b":[],"e1":{}}`},
		{`map(ids, ({id: #}))`, `[{"id":"1"},{"id":"2"}]`},
		{`map(ids, {{id: #, at: #index}})`, `[{"id":"1","at":0},{"id":"2","at":1}]`},
		{`map(ids, let id = #; map(payload.lines, id + .sku))`, `[["1x","1y"],["2x","2y"]]`},
		{`map(ids, [count(payload.tags, # == "b"), #, #index])`, `[[2,"1",0],[2,"2",1]]`},
		{`map(payload.lines, let line = #; line.sku)`, `["x","y"]`},
		{`payload.lines | filter(.cost > 0.1) | map(.sku)`, `["y"]`},
		{
			`[any(ids, # == "2"), all(ids, # == "2"), none(ids, # == "3"), any(payload.missing, true)]`,
			`[true,false,true,false]`,
		},
		{`[find(payload.lines, .sku == "y").cost, find(ids, false)]`, `[0.20,null]`},
		{`[sum(payload.lines, .cost), sum([1, 2]), sum([])]`, `[0.30,3,0]`},
		{
			`[sort([10, 9, 9.5]), map(sortBy(payload.lines, -.cost), .sku), reverse(ids), uniq(payload.tags)]`,
			`[[9,9.5,10],["y","x"],["2","1"],["b","a"]]`,
		},
		{
			`[concat(ids, null, [3]), flatten([[1], 2, [[3]]]), first(ids), last(ids), first([])]`,
			`[["1","2",3],[1,2,[3]],"1","2",null]`,
		},
		{`[len(ids), len("Zoë"), len(event), len(null)]`, `[2,3,2,0]`},
		{
			`[keys(event), values(event), toPairs({a: 1}), fromPairs([["a", 1], ["a", 2]])]`,
			`[["id","n"],["e1",7],[["a",1]],{"a":2}]`,
		},
		{
			`[merge(event, null, {id: 1, z: 2}), pick(payload, "id", "x"), omit(event, "id")]`,
			`[{"id":1,"n":7,"z":2},{"id":9007199254740993},{"n":7}]`,
		},

		{
			`[payload.id == 9007199254740993, payload.id == 9007199254740992, payload.id > 9007199254740992]`,
			`[true,false,true]`,
		},
		{
			`[payload.price == 19.1, payload.deep.er.n == 1000, 1 == "1", payload.missing == null]`,
			`[true,true,false,true]`,
		},
		{
			`[{a: 1, b: [2.0]} == {b: [2], a: 1}, {a: null} == {b: null}, [1] == [1, 2], event == {n: 7, id: "e1"}]`,
			`[true,false,false,true]`,
		},
		{`[payload.missing > 1, payload.missing <= 1, "a" < "b"]`, `[false,false,true]`},
		{
			`["a" in payload.tags, "nothing" in payload, "x" not in ids, 1 in null, ids contains "2"]`,
			`[true,true,true,false,true]`,
		},
		{
			`["abc" contains "b", "abc" startsWith "b", "abc" endsWith "c", ` +
				`"abc" matches "^a.c$", null startsWith "a"]`,
			`[true,false,true,true,false]`,
		},
		{
			`[payload.on && !payload.missing, false && 1, true or 1, payload.nothing ?? 5, false ?? 5]`,
			`[true,false,true,5,false]`,
		},
		{`payload.on ? "y" : 1 / 0`, `"y"`},

		{
			`[payload.id + 1, payload.price * 3, 0.1 + 0.2, 1 - 1.00, -payload.price, 7 % 4]`,
			`[9007199254740994,57.30,0.3,0.00,-19.10,3]`,
		},
		{`["é", 19.10, 1_000.50, 0.1234567890123456789012][1:]`, `[19.10,1000.50,0.1234567890123456789012]`},
		{`[1910 / 100, 1000 / 10, 0 / 5, 1 / 3]`, `[19.1,100,0,0.3333333333333333333333333333333333]`},
		{
			`[round(2.5), round(-2.5), round(1910 / 100, 2), floor(-1.5), ceil(1.01, 1), abs(-1.50)]`,
			`[3,-3,19.10,-2,1.1,1.50]`,
		},
		{`[ceil(0.001), floor(-0.001), round(0.009), round(0.5), ceil(0.000)]`, `[1,-1,0,1,0]`},
		{
			`[number("18446744073709551617") + 1, number("007"), string(19.10), ` +
				`min(3, null, 2), max([1, 2.5]), max([])]`,
			`[18446744073709551618,7,"19.10",2,2.5,null]`,
		},

		{
			`[upper(trim(" é ")), lower("A"), trimPrefix("ab", "a"), trimSuffix("ab", "b"), upper(payload.missing)]`,
			`["É","a","b","a",null]`,
		},
		{
			`[replace("a-b", "-", "+"), split("a,b", ","), join([1, "a"], ", "), join(ids)]`,
			`["a+b",["a","b"],"1, a","12"]`,
		},
		{`[toJSON(ids), fromJSON(" 1.10 "), toBase64("a"), fromBase64("YQ==")]`, `["[\"1\",\"2\"]",1.10,"YQ==","a"]`},
		{`sha256("abc")`, `"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"`},
		{
			`hmacSHA256("what do ya want for nothing?", "Jefe")`,
			`"5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"`,
		},

		{
			`[fromUnix(1800000000), fromUnix("1800000000.25"), fromUnixMilli(1800000000123)]`,
			`["2027-01-15T08:00:00Z","2027-01-15T08:00:00.25Z","2027-01-15T08:00:00.123Z"]`,
		},
		{
			`[unix("2027-01-15T09:00:00+01:00"), unixMilli("2027-01-15T08:00:00.123Z"), unix(now()) > 1700000000]`,
			`[1800000000,1800000000123,true]`,
		},
		{`addTime("2027-01-15T08:00:00Z", "-24h")`, `"2027-01-14T08:00:00Z"`},
		{`formatTime("2027-01-15T08:00:00Z", "2 Jan 15:04", "Asia/Tokyo")`, `"15 Jan 17:00"`},
		{`parseTime("15/01/2027", "02/01/2006", "Europe/Paris")`, `"2027-01-14T23:00:00Z"`},
	} {
		if got, err := eval(c[0]); err != nil || got != c[1] {
			t.Errorf("%s\n got %s, %v\nwant %s", c[0], got, err, c[1])
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for _, c := range [][2]string{
		{`paylod.id`, "unknown name paylod; the names here are payload, ids, event"},
		{`secret`, "unknown name secret"},
		{`payload.`, "unexpected end"},
		{``, "unexpected token"},
		{`{!payload.id`, "lacks its closing brace"},
		{`{!true} and {!true}`, "must be one formula"},
		{`map(ids, {id: #})`, "put a map in parentheses"},
		{`uper("a")`, "unknown function uper"},
		{`upper()`, "too few arguments"},
		{`upper("a", "b")`, "too many arguments"},
		{`payload.name.upper()`, "no methods"},
		{`1..5`, "not supported"},
		{`1 < 2 < 3`, "a < b && b < c"},
		{`payload.id ?: 1`, "a ?? b"},
		{`"a" matches payload.name`, "must be written in quotes"},
		{`"a" matches "("`, "missing closing )"},
		{strings.Repeat("1+", 9000) + "1", "16 KiB"},

		{`upper(1)`, "upper: argument 1 must be text, not a number"},
		{`"a" + payload.missing`, "cannot add text and null"},
		{`payload.missing * 2`, "cannot compute with null and a number"},
		{`1 < "2"`, "cannot order a number and text"},
		{`sort([1, "a"])`, "cannot order"},
		{`1 / 0`, "division by zero"},
		{`1 % 0`, "division by zero"},
		{`number("1e999")`, "100 digits"},
		{`number("NaN")`, "not a number"},
		{`payload.name && true`, "must be true or false, not text"},
		{`filter(ids, #)`, "must be true or false"},
		{`map(payload, #)`, "map needs a list, not a map"},
		{`join([null])`, "null or missing"},
		{`ids[0.5]`, "whole number"},
		{`fromJSON("{")`, "not JSON"},
		{`unix("yesterday")`, "RFC 3339"},
		{`fromUnix(1800000000123)`, "outside the years"},
		{`formatTime(now(), "15", "Mars/Base")`, "not a time zone"},
	} {
		_, err := eval(c[0])
		if err == nil || !strings.Contains(err.Error(), c[1]) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%.60s\n got %.200v\nwant one line with %q", c[0], err, c[1])
		}
	}
}

func TestErrorsDoNotQuoteData(t *testing.T) {
	for _, src := range []string{
		`number(secret)`, `unix(secret)`, `fromJSON(secret)`, `fromBase64(secret)`, `secret + 1`, `[1][secret] + 1`,
		`addTime(now(), secret)`, `parseTime(secret, "2006")`, `formatTime(now(), "", secret)`, `fromUnix(secret)`,
	} {
		f, err := formula.Compile(src, "secret")
		if err != nil {
			t.Fatal(err)
		}
		if _, err := f.Eval(scope); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want an error without the secret", src, err)
		}
	}
}

func TestAConditionIsTrueFalseOrNull(t *testing.T) {
	for src, want := range map[string]bool{`payload.on`: true, `{!payload.missing}`: false, `{! 1 > 2 }`: false} {
		f, err := formula.Compile(src, names...)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := f.Bool(scope); got != want || err != nil {
			t.Errorf("%s = %v, %v", src, got, err)
		}
	}
}

func TestTextHoldsItsFormulasValues(t *testing.T) {
	for _, c := range [][2]string{
		{``, ``},
		{`plain {text}`, `plain {text}`},
		{`{!payload.id}/{!payload.price}:{!payload.on}`, `9007199254740993/19.10:true`},
		{`{!payload.trap} {!ids} {!event}`, `{!secret} ["1","2"] {"id":"e1","n":7}`},
		{`{!"{!"}x} {!{a: '}\''}.a}`, `{!x} }'`},
	} {
		text, err := formula.CompileText(c[0], names...)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := text.Render(scope); got != c[1] || err != nil {
			t.Errorf("%s = %q, %v; want %q", c[0], got, err, c[1])
		}
	}
}

func TestMissingFieldIsNullAsAValueAndAnErrorInText(t *testing.T) {
	doc, err := formula.CompileJSON([]byte(`{"a": "{!payload.missing}"}`), names...)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := doc.Append(nil, scope); string(got) != `{"a":null}` || err != nil {
		t.Errorf("as a value: %s, %v", got, err)
	}
	text, err := formula.CompileText(`/contacts/{!payload.missing}`, names...)
	if err != nil {
		t.Fatal(err)
	}
	_, err = text.Render(scope)
	if !errors.Is(err, formula.ErrNull) || !strings.Contains(err.Error(), "payload.missing") {
		t.Errorf("in text: %v", err)
	}
}

func TestADocumentKeepsItsValuesTypes(t *testing.T) {
	for _, c := range [][2]string{
		{`"{!payload}"`, payload},
		{`19.10`, `19.10`},
		{
			`{"z": 1.50, "a": ["{!payload.id}", "id {!payload.id}", "\"q\\"]}`,
			`{"z":1.50,"a":[9007199254740993,"id 9007199254740993","\"q\\"]}`,
		},
		{`{"{!event.n}": "{!\"a\\\"b\"}!"}`, `{"7":"a\"b!"}`},
	} {
		doc, err := formula.CompileJSON([]byte(c[0]), names...)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := doc.Append([]byte("> "), scope); string(got) != "> "+c[1] || err != nil {
			t.Errorf("Append(%s) = %s, %v", c[0], got, err)
		}
		if got, err := doc.Eval(scope); got.String() != c[1] || err != nil {
			t.Errorf("Eval(%s) = %s, %v", c[0], got, err)
		}
	}
}

func TestAFormulaKnowsTheNamesItUses(t *testing.T) {
	doc, err := formula.CompileJSON([]byte(`["{!let event = 1; event}", "ids {!payload.ids}"]`), names...)
	if err != nil {
		t.Fatal(err)
	}
	if !doc.Uses("payload") || doc.Uses("ids") || doc.Uses("event") {
		t.Errorf("payload %v, ids %v, event %v; want only payload", doc.Uses("payload"), doc.Uses("ids"),
			doc.Uses("event"))
	}
}
