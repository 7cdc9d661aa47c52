package formula

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"
)

func TestTheManualShowsEveryFunctionWithItsTrueResult(t *testing.T) {
	page, err := os.ReadFile("../../../docs/formulas.md")
	if err != nil {
		t.Fatal(err)
	}
	var shown string
	for _, row := range regexp.MustCompile(
		"(?m)^\\| `([^`]+)` \\| `([^`]+)` \\|$").FindAllStringSubmatch(string(page), -1) {
		shown += " " + row[1]
		f, err := Compile(row[1])
		if err != nil {
			t.Fatal(err)
		}
		if v, err := f.Eval(Vars{}); err != nil || string(v.AppendJSON(nil)) != row[2] {
			t.Errorf("%s gives %s, %v; the manual says %s", row[1], v.AppendJSON(nil), err, row[2])
		}
	}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(functions)), slices.Collect(maps.Keys(loops))) {
		if !regexp.MustCompile(`\b` + name + `\(`).MatchString(shown) {
			t.Errorf("the manual has no example of %s", name)
		}
	}
}
