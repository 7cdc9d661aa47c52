package database

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/sluice/sluice/internal/flow"
	"github.com/sluice/sluice/internal/pack/formula"
)

const (
	defaultConnections = 10
	groupConnections   = 2

	// hurry makes a statement that is slow or waits for a lock leave its group.
	// It also breaks deadlocks between groups early.
	hurry = `select set_config('lock_timeout', '100ms', true), set_config('statement_timeout', '1s', true)`
	// Replicas run their setup at the same moment, and IF NOT EXISTS is not
	// safe against that.
	setupLock = `select pg_advisory_xact_lock(hashtext('sluice setup'));`
)

// postgres sends a whole group in one round trip. Values travel as text, so
// the server converts them and no digit is lost on the way. Statements are
// unnamed, which suits connection poolers and survives changes to the schema.
type postgres struct {
	pool *pgxpool.Pool
	// alone keeps slow transactions off the connections that groups need.
	alone *semaphore.Weighted
}

func openPostgres(secretName, address string) (*postgres, error) {
	config, err := pgxpool.ParseConfig(address)
	if err != nil { // its text would quote the secret
		return nil, fmt.Errorf("secret %s is not a usable PostgreSQL connection string, such as postgres://user:password@host/database", secretName)
	}
	if !strings.Contains(address, "pool_max_conns") {
		config.MaxConns = defaultConnections
	}
	// Wait until the server has cancelled a statement, or it could still commit
	// after the object's next one.
	config.ConnConfig.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: time.Second}
	}
	params := config.ConnConfig.RuntimeParams
	params["client_encoding"] = "UTF8"
	if params["application_name"] == "" {
		params["application_name"] = "sluice"
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, err
	}
	return &postgres{pool: pool, alone: semaphore.NewWeighted(int64(max(1, config.MaxConns-groupConnections)))}, nil
}

func (*postgres) writers() int { return groupConnections }

func (p *postgres) close() { p.pool.Close() }

func (p *postgres) script(ctx context.Context, statements string) error {
	_, err := p.pool.Exec(ctx, setupLock+statements)
	return err
}

func (p *postgres) commit(ctx context.Context, jobs []*job, group bool) error {
	var batch pgconn.Batch
	if group {
		batch.ExecParams(hurry, nil, nil, nil, nil)
	} else {
		if err := p.alone.Acquire(ctx, 1); err != nil {
			return err
		}
		defer p.alone.Release(1)
	}
	for _, j := range jobs {
		for _, statement := range j.Statements {
			batch.ExecParams(statement.SQL, textArgs(statement.Args), nil, nil, nil)
		}
	}
	conn, err := p.pool.Acquire(ctx)
	if err != nil {
		return unavailableError{err}
	}
	defer conn.Release()

	// The server takes a batch as one transaction.
	results := conn.Conn().PgConn().ExecBatch(ctx, &batch)
	if group && results.NextResult() {
		_, _ = results.ResultReader().Close() // a failure shows again below
	}
	for i, j := range jobs {
		if j.result, err = readResult(results, j.Transaction, conn.Conn().TypeMap()); err != nil {
			_ = results.Close() // the same error
			return memberError{i, err}
		}
	}
	return results.Close()
}

func textArgs(values []formula.Value) [][]byte {
	args := make([][]byte, len(values))
	for i, v := range values {
		if !v.IsNull() {
			args[i] = []byte(v.String())
		}
	}
	return args
}

// readResult reads the results of tx's statements, and returns the last.
func readResult(results *pgconn.MultiResultReader, tx *flow.Transaction, types *pgtype.Map) (result flow.Result, err error) {
	for i := range tx.Statements {
		if !results.NextResult() {
			return result, cmp.Or(results.Close(), errors.New("the server sent no result"))
		}
		reader := results.ResultReader()
		if tx.WantRows && i == len(tx.Statements)-1 {
			result.Rows = readRows(reader, types)
		}
		tag, err := reader.Close()
		if err != nil {
			return result, err
		}
		result.Count = tag.RowsAffected()
	}
	return result, nil
}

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
			return timeValue(t)
		}
	}
	return formula.Bytes(text)
}

func (*postgres) hopeless(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return false
	}
	// A migration or a grant may be on its way.
	const undefinedTable, undefinedColumn, noPrivilege = "42P01", "42703", "42501"
	if slices.Contains([]string{undefinedTable, undefinedColumn, noPrivilege}, refusal.Code) {
		return false
	}
	const cardinality, data, constraint, syntax, checkOption, tooLarge, raised = "21", "22", "23", "42", "44", "54", "P0"
	return slices.ContainsFunc([]string{cardinality, data, constraint, syntax, checkOption, tooLarge, raised}, func(class string) bool {
		return strings.HasPrefix(refusal.Code, class)
	})
}
