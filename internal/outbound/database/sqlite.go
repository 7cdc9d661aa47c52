package database

import (
	"context"
	"database/sql"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/mattn/go-sqlite3"

	"github.com/sluice/sluice/internal/flow"
	"github.com/sluice/sluice/internal/pack/formula"
)

// A step is acknowledged once it has committed, so a commit must reach the
// disk. WAL lets other programs read meanwhile.
const sqliteOptions = "_journal_mode=WAL&_synchronous=FULL&_foreign_keys=on&_txlock=immediate&_busy_timeout=2000&_stmt_cache_size=64"

// sqlite has one connection, since a file has one writer at a time.
type sqlite struct{ db *sql.DB }

func openSQLite(path string) (*sqlite, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := createPrivate(path); err != nil {
		return nil, fmt.Errorf("create the SQLite file: %w", err)
	}
	db, err := sql.Open("sqlite3", (&url.URL{Scheme: "file", Path: path, RawQuery: sqliteOptions}).String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	return &sqlite{db}, nil
}

// createPrivate creates a file for its owner alone. It never opens one that
// exists, since closing it would drop the locks that SQLite holds on it.
func createPrivate(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	switch {
	case errors.Is(err, os.ErrExist):
		return nil
	case err != nil:
		return err
	}
	return file.Close()
}

func (*sqlite) writers() int { return 1 }

func (s *sqlite) close() { _ = s.db.Close() } // everything is already committed

func (s *sqlite) script(ctx context.Context, statements string) error {
	return s.transact(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, statements)
		return err
	})
}

func (s *sqlite) commit(ctx context.Context, jobs []*job, _ bool) error {
	return s.transact(ctx, func(tx *sql.Tx) (err error) {
		for i, j := range jobs {
			for n, statement := range j.Statements {
				if j.WantRows && n == len(j.Statements)-1 {
					j.result, err = sqliteQuery(ctx, tx, statement)
				} else {
					_, err = tx.ExecContext(ctx, statement.SQL, sqliteArgs(statement.Args)...)
				}
				if err != nil {
					return memberError{i, err}
				}
			}
		}
		return nil
	})
}

func (s *sqlite) transact(ctx context.Context, do func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return unavailableError{err}
	}
	if err := do(tx); err != nil {
		_ = tx.Rollback() // fails if SQLite has already rolled back
		return err
	}
	return tx.Commit()
}

// sqliteArgs binds a number as an integer if it is one, and else as its
// digits, which a TEXT column keeps and a numeric one converts.
func sqliteArgs(values []formula.Value) []any {
	args := make([]any, len(values))
	for i, v := range values {
		switch v.Kind() {
		case formula.KindNull:
		case formula.KindBool:
			args[i] = v.IsTrue()
		case formula.KindNumber:
			if n, err := strconv.ParseInt(v.String(), 10, 64); err == nil {
				args[i] = n
				break
			}
			fallthrough
		default:
			args[i] = v.String()
		}
	}
	return args
}

func sqliteQuery(ctx context.Context, tx *sql.Tx, statement flow.Statement) (result flow.Result, err error) {
	cursor, err := tx.QueryContext(ctx, statement.SQL, sqliteArgs(statement.Args)...)
	if err != nil {
		return result, err
	}
	defer cursor.Close()
	var rows rowList
	if rows.columns, err = cursor.Columns(); err != nil {
		return result, err
	}
	cells, targets := make([]any, len(rows.columns)), make([]any, len(rows.columns))
	for i := range cells {
		targets[i] = &cells[i]
	}
	for ; cursor.Next(); result.Count++ {
		if err := cursor.Scan(targets...); err != nil {
			return result, err
		}
		rows.add(func(i int) formula.Value { return sqliteValue(cells[i]) })
	}
	if err := cursor.Err(); err != nil {
		return result, err
	}
	if result.Rows = rows.json(); len(rows.columns) == 0 {
		err = tx.QueryRowContext(ctx, "select changes()").Scan(&result.Count)
	}
	return result, err
}

func sqliteValue(cell any) formula.Value {
	switch v := cell.(type) {
	case int64:
		return formula.Int(v)
	case float64:
		if text := strconv.AppendFloat(nil, v, 'f', -1, 64); !math.IsInf(v, 0) {
			return formula.JSON(text)
		}
		return formula.String(fmt.Sprint(v))
	case bool:
		return formula.Bool(v)
	case string:
		return formula.String(v)
	case []byte:
		return formula.String(base64.StdEncoding.EncodeToString(v))
	case time.Time:
		return timeValue(v)
	default:
		return formula.Value{}
	}
}

// awaitsMigration matches the errors that a change to the schema would end.
// SQLite gives them the same code as a syntax error.
var awaitsMigration = regexp.MustCompile(`no such (table|column)|has no column named`)

func (*sqlite) hopeless(err error) bool {
	refusal, ok := errors.AsType[sqlite3.Error](err)
	if !ok {
		return false
	}
	switch refusal.Code {
	case sqlite3.ErrConstraint, sqlite3.ErrMismatch, sqlite3.ErrTooBig, sqlite3.ErrRange:
		return true
	default:
		return refusal.Code == sqlite3.ErrError && !awaitsMigration.MatchString(refusal.Error())
	}
}
