package formula_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/pack/formula"
)

func mustEval(t rapid.TB, src string, vars formula.Vars) formula.Value {
	t.Helper()
	f, err := formula.Compile(src, vars.Names()...)
	if err != nil {
		t.Fatal(err)
	}
	v, err := f.Eval(vars)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

// awkwardText favours the characters that mean something in JSON, in a formula or in a gjson path.
var awkwardText = rapid.OneOf(rapid.String(),
	rapid.StringOfN(rapid.RuneFrom([]rune(`{}![]."\*?#@|:,=%~ 0aé`+"\n")), 0, 6, -1))

func TestAnyKeyAndTextComeThroughUnchanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fields := rapid.MapOfN(awkwardText, awkwardText, 1, 5).Draw(t, "fields")
		raw, err := json.Marshal(fields)
		if err != nil {
			t.Fatal(err)
		}
		for key, want := range fields {
			vars := formula.Vars{"m": formula.JSON(raw), "key": formula.String(key)}
			if got := mustEval(t, `m[key]`, vars); got.Kind() != formula.KindString || got.String() != want {
				t.Fatalf("%s[%q] = %s, want %q", raw, key, got, want)
			}
		}
		var rebuilt map[string]string
		text := mustEval(t, `fromPairs(toPairs(m))`, formula.Vars{"m": formula.JSON(raw)}).AppendJSON(nil)
		if err := json.Unmarshal(text, &rebuilt); err != nil || !reflect.DeepEqual(rebuilt, fields) {
			t.Fatalf("%s came back as %s, %v", raw, text, err)
		}
	})
}

func TestArithmeticAgreesWithFractions(t *testing.T) {
	number := rapid.StringMatching(`-?(0|[1-9][0-9]{0,24})(\.[0-9]{1,12})?(e-?[0-9])?`)
	fraction := func(text string) *big.Rat { r, _ := new(big.Rat).SetString(text); return r }
	rapid.Check(t, func(t *rapid.T) {
		a, b := number.Draw(t, "a"), number.Draw(t, "b")
		x, y := fraction(a), fraction(b)
		floor := new(big.Int).Div(x.Num(), x.Denom())
		vars := formula.Vars{"a": formula.JSON([]byte(a)), "b": formula.JSON([]byte(b))}
		for src, want := range map[string]*big.Rat{
			`a + b`:                        new(big.Rat).Add(x, y),
			`a - b`:                        new(big.Rat).Sub(x, y),
			`a * b`:                        new(big.Rat).Mul(x, y),
			`a < b ? -1 : a == b ? 0 : 1`:  big.NewRat(int64(x.Cmp(y)), 1),
			`floor(a)`:                     new(big.Rat).SetInt(floor),
			`-ceil(-a)`:                    new(big.Rat).SetInt(floor),
			`round(a, 2)`:                  fraction(x.FloatString(2)),
			`b == 0 ? 1 : (b * 25) / b/25`: big.NewRat(1, 1),
		} {
			got := mustEval(t, src, vars).String()
			if !json.Valid([]byte(got)) || fraction(got).Cmp(want) != 0 {
				t.Fatalf("%s = %s, want %s", src, got, want.FloatString(20))
			}
		}
	})
}

func TestRunawayFormulasAreStopped(t *testing.T) {
	vars := formula.Vars{
		"text": formula.String(strings.Repeat("x", 1<<20)),
		"list": formula.JSON([]byte("[" + strings.Repeat(`"`+strings.Repeat("x", 1000)+`",`, 1000) + "0]")),
	}
	for _, src := range []string{
		`replace(text, "x", text)`,
		`map(list, text)`,
		`join(list, text)`,
		`all(list, all(list, all(list, text startsWith "x")))`,
		`let a = text; ` + strings.Repeat(`let a = a + a; `, 40) + `a`,
		`let a = [text]; ` + strings.Repeat(`let a = [a, a]; `, 40) + `a`,
	} {
		f, err := formula.Compile(src, vars.Names()...)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := f.Eval(vars); !strings.Contains(fmt.Sprint(err), "past the limit") {
			t.Errorf("%.60s: got %v, want the limit", src, err)
		}
	}
}

// If each item scanned the payload anew, this would be far past the bound on work.
func TestALoopOverALargePayloadStaysWithinBounds(t *testing.T) {
	const items = 50_000
	payload := `{"items":[` + strings.Repeat(`{"n":1},`, items-1) + `{"n":1}],"rate":{"eur":1.10}}`
	got := mustEval(t, `sum(payload.items, .n * payload.rate.eur)`,
		formula.Vars{"payload": formula.JSON([]byte(payload))})
	if got.String() != "55000.00" {
		t.Errorf("got %s", got)
	}
}

func FuzzDocument(f *testing.F) {
	for _, src := range []string{
		`{!payload}`, `a {!payload.tags[-1:]} b`, `{!map(payload.lines, ({(.sku): round(.cost / 3, 2)}))}`,
		`{!let x = payload.id; x > 1.5 ? [x, -x] : payload.name matches "z"}`, `{!merge(payload, {a: '}'}) == payload}`,
		`{!fromUnix(payload.price) | formatTime("2006")}`, `{!sort(uniq(flatten(values(payload))))}`,
	} {
		f.Add(src, []byte(payload))
	}
	f.Fuzz(func(t *testing.T, src string, data []byte) {
		if !json.Valid(data) {
			t.Skip()
		}
		doc, err := formula.CompileJSON(formula.List(formula.String(src)).AppendJSON(nil), "payload")
		if err != nil {
			return
		}
		if out, err := doc.Append(nil, formula.Vars{"payload": formula.JSON(data)}); err == nil && !json.Valid(out) {
			t.Errorf("%s over %s gave %s, which is not JSON", src, data, out)
		}
	})
}

func BenchmarkDocument(b *testing.B) {
	body := fmt.Appendf(nil, `{"note":%q,"data":{"object":{"id":9007199254740993,"amount":1910}}}`,
		bytes.Repeat([]byte("x"), 1000))
	vars := formula.Vars{"payload": formula.JSON(body)}
	for name, src := range map[string]string{
		"whole":      `"{!payload}"`,
		"path":       `{"id":"{!payload.data.object.id}"}`,
		"arithmetic": `{"total":"{!round(payload.data.object.amount / 100, 2)}"}`,
	} {
		b.Run(name, func(b *testing.B) {
			doc, err := formula.CompileJSON([]byte(src), "payload")
			if err != nil {
				b.Fatal(err)
			}
			b.ReportAllocs()
			var out []byte
			for b.Loop() {
				out, err = doc.Append(out[:0], vars)
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
