package database

import (
	"context"
	sqldriver "database/sql/driver"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"sync"

	"github.com/mattn/go-sqlite3"

	"github.com/sluice/sluice/internal/flow"
	"github.com/sluice/sluice/internal/pack/formula"
)

func sqliteArgs(conn *sqlite3.SQLiteConn, statement flow.Statement) []sqldriver.NamedValue {
	text := sync.OnceValue(func() sqlText { return splitSQL(statement.SQL) })
	args := make([]sqldriver.NamedValue, len(statement.Args))
	for i, v := range statement.Args {
		args[i].Ordinal = i + 1
		switch v.Kind() {
		case formula.KindNull:
		case formula.KindBool:
			args[i].Value = v.IsTrue()
		case formula.KindNumber:
			number, exact := sqliteNumber(conn, v.String())
			args[i].Value = number
			// SQLite has no type for 19.10. As text it keeps its digits, but is
			// greater than any number. Only a column converts text by its own type.
			if !exact && text().takesDigits(i+1) {
				args[i].Value = v.String()
			}
		default:
			args[i].Value = v.String()
		}
	}
	return args
}

// sqliteNumber returns a number as SQLite holds it, and whether SQLite would
// write that with the same digits. It is asked, since it does not always write
// a float in the shortest way.
func sqliteNumber(conn *sqlite3.SQLiteConn, digits string) (number any, exact bool) {
	if n, err := strconv.ParseInt(digits, 10, 64); err == nil {
		return n, true
	}
	f, _ := strconv.ParseFloat(digits, 64) // One out of range is infinite.
	cursor, err := conn.Query("select cast($1 as text)", []sqldriver.Value{f})
	if err != nil {
		return f, false // The statement itself will meet the same trouble.
	}
	defer cursor.Close()
	written := make([]sqldriver.Value, 1)
	err = cursor.Next(written)
	return f, err == nil && written[0] == digits
}

func sqliteQuery(ctx context.Context, conn *sqlite3.SQLiteConn, statement flow.Statement) (flow.Result, error) {
	cursor, err := conn.QueryContext(ctx, statement.SQL, sqliteArgs(conn, statement))
	if err != nil {
		return flow.Result{}, err
	}
	defer cursor.Close()
	rows := rowList{columns: cursor.Columns()}
	types := turnOffConversions(cursor.(*sqlite3.SQLiteRows))
	cells := make([]sqldriver.Value, len(rows.columns))
	var count int64
	for {
		err := cursor.Next(cells)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return flow.Result{}, err
		}
		rows.add(func(i int) formula.Value { return sqliteValue(cells[i], types[i]) })
		count++
	}
	if len(rows.columns) == 0 {
		count, err = sqliteChanges(conn)
	}
	return flow.Result{Count: count, Rows: rows.json()}, err
}

// turnOffConversions has cursor give each value as it is stored, and returns
// the columns' declared types in upper case.
//
// The driver parses the values of a column whose type is "date", "datetime",
// "timestamp" or "boolean", which changes or zeroes them, and has no option
// against that. It goes by the slice that DeclTypes returns.
func turnOffConversions(cursor *sqlite3.SQLiteRows) []string {
	types := cursor.DeclTypes()
	for i := range types {
		types[i] = strings.ToUpper(types[i])
	}
	return types
}

// sqliteChanges returns how many rows the last statement changed.
func sqliteChanges(conn *sqlite3.SQLiteConn) (int64, error) {
	result, err := conn.Exec("select 1", nil) // which changes none, and so leaves the count
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func sqliteValue(cell sqldriver.Value, declaredType string) formula.Value {
	switch v := cell.(type) {
	case int64:
		if declaredType == "BOOLEAN" {
			return formula.Bool(v != 0)
		}
		return formula.Int(v)
	case float64:
		if math.IsInf(v, 0) {
			return formula.String(fmt.Sprint(v))
		}
		return formula.JSON(strconv.AppendFloat(nil, v, 'f', -1, 64))
	case string:
		return formula.String(v)
	case []byte:
		return formula.String(base64.StdEncoding.EncodeToString(v))
	default:
		return formula.Value{}
	}
}
