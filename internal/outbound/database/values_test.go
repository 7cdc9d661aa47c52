package database_test

import (
	"fmt"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

func numbersCompareAsNumbers(t *testing.T, c client) {
	for _, small := range []string{`19.5`, `19.10`, `19`, `-0.0`, `2e1`, `99.999999999999`, `19.123456789012345678901`} {
		for _, condition := range []string{
			`$1 < 100`, `100 > $1`, `not $1 >= 100`, `$1 <> 100 and 1 = 1`, `$1 < $2`, `$1 <= 100.0`,
		} {
			args := []string{small}
			if condition == `$1 < $2` {
				args = append(args, `100`)
			}
			result, err := c.query(statement(`select 1 as holds where `+condition, args...))
			if err != nil || result.Count != 1 {
				t.Errorf("%s does not hold for %s: %v", condition, small, err)
			}
		}
	}
	c.expect(`1 [{"holds":1}]`, `select 1 as holds where $1 = 19.1 and $2 > $3`, `19.10`, `"19.5"`, `"100"`)
}

func TestSQLiteKeepsDigitsInAColumnAndComputesWithNumbers(t *testing.T) {
	c := sqliteClient(t)
	check(t, c.exec(t.Context(), statement(`create table p (id integer primary key, digits text, amount real)`)))
	stores := []string{
		`replace into p (digits, amount, id) values ($1, $2, 1)`,
		`replace into p (id, digits, amount) values (2, '', 0), (1, /* it's ( */ $1, $2)`,
		`replace into p select 1, $1 as digits, $2 where true`,
		`update p set digits = $1, "amount" = $2 where id = 1`,
		`update p set (digits, amount) = ($1, $2)`,
		`insert into p (id) values (1) on conflict do update set digits = coalesce($1, digits), amount = $2 + 0`,
		`update p set digits = '' || $1, amount = cast($2 as real)`,
	}
	c.expect(`1 []`, `insert into p (id) values (1)`)
	c.expect(`1 [{"digits":"0.30000000100001"}]`, `update p set digits = $1 returning digits`, `0.30000000100001`)
	check(t, c.exec(t.Context(), statement(`create table untyped (n)`)))
	c.expect(`1 [{"n":19.5,"big":0}]`, `insert into untyped values ($1) returning n, n > 100 as big`, `19.5`)
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.StringMatching(`-?(0|[1-9][0-9]{0,24})\.[0-9]{1,20}(e-?[0-9])?|[1-9][0-9]{0,24}`).Draw(t, "number")
		f, _ := strconv.ParseFloat(n, 64)
		if err := c.exec(t.Context(), statement(rapid.SampledFrom(stores).Draw(t, "store"), n, n)); err != nil {
			t.Fatal(err)
		}
		result, err := c.query(statement(`
			select digits, typeof(amount) as type, $1 > 100 as a, coalesce($2, 0) > 100 as b, max($3, 100) > 100 as c,
				$4 between -1e40 and 100 as d
			from p where id = 1 and digits = $5 and $6 = p.digits and digits in ('', $7)`, n, n, n, n, n, n, n))
		above := map[bool]int{true: 1}[f > 100]
		want := fmt.Sprintf(`[{"digits":%q,"type":"real","a":%d,"b":%[2]d,"c":%[2]d,"d":%d}]`, n, above, 1-above)
		if err != nil || string(result.Rows) != want {
			t.Fatalf("got %s, %v\nwant %s", result.Rows, err, want)
		}
	})
}

func TestSQLiteGivesBackWhatAColumnHolds(t *testing.T) {
	c := sqliteClient(t)
	check(t, c.exec(t.Context(), statement(`create table v (a datetime, b DATE, c timestamp, yes boolean, doc json)`)))
	for _, value := range []string{
		`"2027-01-15T09:00:00.500+01:00"`, `"2027-01-15"`, `"next week"`, `""`, `1800000000123`, `2461420.5`, `null`,
	} {
		want := fmt.Sprintf(`1 [{"a":%s,"b":%[1]s,"c":%[1]s,"yes":true,"doc":"[1.50]"}]`, value)
		c.expect(want, `insert into v values ($1, $2, $3, $4, $5) returning *`, value, value, value, `true`, `[1.50]`)
		c.expect(want, `select * from v`)
		c.expect(`1 []`, `delete from v`)
	}
	c.expect(`1 [{"n":19.1,"text":"007","nul":"a\u0000b"}]`,
		`select $1 as n, $2 as text, $3 as nul`, `19.10`, `"007"`, `"a\u0000b"`)
}
