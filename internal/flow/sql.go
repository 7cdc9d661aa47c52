package flow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/pack/formula"
	"github.com/sluice/sluice/pipeline"
)

const defaultSQLTimeout = 30 * time.Second

// Databases runs the transactions of sql steps. It must be safe for concurrent use.
type Databases interface {
	// Commit returns once tx is durable. Its errors mean what they do for a
	// [pipeline.FlowInvoker].
	Commit(ctx context.Context, tx *Transaction) (Result, error)
}

// A Transaction is statements that take effect together or not at all.
type Transaction struct {
	Database   pack.Database
	Statements []Statement
	// WantRows asks for the rows of the last statement.
	WantRows bool
}

// A Statement is SQL from a pack, and the values of its parameters $1, $2 and so on.
type Statement struct {
	SQL  string
	Args []formula.Value
}

// A Result is what a transaction's last statement did.
type Result struct {
	// Count is the number of rows that it changed or returned.
	Count int64
	// Rows is a list of maps by column name, if they were asked for.
	Rows json.RawMessage
}

// A query is a statement whose parameters are still formulas.
type query struct {
	sql    string
	params []*formula.Formula
}

func compileQuery(src string, names []string) (query, error) {
	text, err := formula.CompileText(src, names...)
	if err != nil {
		return query{}, err
	}
	var sql strings.Builder
	var params []*formula.Formula
	for _, part := range text.Parts() {
		sql.WriteString(part.Literal)
		if part.Formula != nil {
			params = append(params, part.Formula)
			fmt.Fprintf(&sql, " $%d ", len(params))
		}
	}
	return query{sql: strings.TrimSpace(sql.String()), params: params}, nil
}

func (q query) bind(scope formula.Scope) (Statement, error) {
	args := make([]formula.Value, len(q.params))
	for i, param := range q.params {
		var err error
		args[i], err = param.Eval(scope)
		if err != nil {
			return Statement{}, err
		}
	}
	return Statement{SQL: q.sql, Args: args}, nil
}

func (c compiler) sql(spec *pack.SQLStep) (action, error) {
	database, ok := c.pack.Database(spec.Database)
	if !ok {
		return nil, fmt.Errorf("no database is named %q", spec.Database)
	}
	queries := make([]query, len(spec.Statements()))
	for i, src := range spec.Statements() {
		var err error
		queries[i], err = compileQuery(src, c.names)
		if err != nil {
			return nil, err
		}
	}
	timeout := cmp.Or(time.Duration(spec.Timeout), defaultSQLTimeout)
	return func(ctx context.Context, r *run, _ string) (_ formula.Value, err error) {
		tx := &Transaction{Database: database, Statements: make([]Statement, len(queries)), WantRows: c.named}
		for i, q := range queries {
			tx.Statements[i], err = q.bind(r)
			if err != nil {
				return formula.Value{}, pipeline.GiveUp(err)
			}
		}
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		result, err := c.deps.Databases.Commit(ctx, tx)
		if errors.Is(err, context.DeadlineExceeded) {
			return formula.Value{}, fmt.Errorf("it did not end within %s", timeout)
		}
		if err != nil || !c.named {
			return formula.Value{}, err
		}
		return formula.Map(formula.Vars{"count": formula.Int(result.Count), "rows": formula.JSON(result.Rows)}), nil
	}, nil
}
