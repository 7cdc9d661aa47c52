package database

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sluice/sluice/internal/flow"
	"github.com/sluice/sluice/internal/pack/formula"
)

func textArgs(values []formula.Value) [][]byte {
	args := make([][]byte, len(values))
	for i, v := range values {
		if !v.IsNull() {
			args[i] = []byte(v.String())
		}
	}
	return args
}

// parameterTypes returns the types that the server cannot be left to infer, or
// nil. It takes a type from the other side of a comparison: so it would compare
// two parameters as text, and refuse 19.5 beside 100.
func parameterTypes(statement flow.Statement) []uint32 {
	isNumber := func(v formula.Value) bool { return v.Kind() == formula.KindNumber }
	if !slices.ContainsFunc(statement.Args, isNumber) || !bareComparison.MatchString(statement.SQL) {
		return nil
	}
	text, types := splitSQL(statement.SQL), make([]uint32, len(statement.Args))
	for i, v := range statement.Args {
		other := text.comparedWith(i + 1)
		n, err := strconv.Atoi(strings.TrimPrefix(other, "$"))
		otherIsNumber := sqlNumber.MatchString(other) ||
			err == nil && n >= 1 && n <= len(statement.Args) && isNumber(statement.Args[n-1])
		if isNumber(v) && otherIsNumber {
			types[i] = pgtype.NumericOID
		}
	}
	return types
}

// bareComparison matches where numbers or parameters may be compared with each
// other. It spares most statements a closer look.
var bareComparison = regexp.MustCompile(`\d\s*[<>=!]+\s*[$\d]`)

func readRows(reader *pgconn.ResultReader, types *pgtype.Map) []byte {
	var rows rowList
	fields := reader.FieldDescriptions()
	for _, field := range fields {
		rows.columns = append(rows.columns, field.Name)
	}
	for reader.NextRow() {
		cells := reader.Values()
		rows.add(func(i int) formula.Value { return postgresValue(types, fields[i].DataTypeOID, cells[i]) })
	}
	return rows.json()
}

func postgresValue(types *pgtype.Map, oid uint32, text []byte) formula.Value {
	if text == nil {
		return formula.Value{}
	}
	switch oid {
	case pgtype.BoolOID:
		return formula.Bool(string(text) == "t")
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID,
		pgtype.JSONOID, pgtype.JSONBOID:
		if json.Valid(text) { // NaN is not
			return formula.JSON(text)
		}
	case pgtype.TimestamptzOID:
		var t time.Time
		if types.Scan(oid, pgtype.TextFormatCode, text, &t) == nil { // infinity is no time
			return formula.String(t.UTC().Format(time.RFC3339Nano))
		}
	}
	return formula.Bytes(text)
}
