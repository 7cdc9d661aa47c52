// Package database runs the transactions of sql steps in PostgreSQL and SQLite.
//
// A commit costs far more than a row, so transactions that are waiting at the
// same moment share one. A transaction that fails in company is taken out and
// tried alone, so that its fate is always its own.
package database

import (
	"context"
	"fmt"
	"sync"

	"github.com/sluice/sluice/internal/flow"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
)

// errClosed is met during shutdown, and when a connection string has just been rotated.
var errClosed = &pipeline.WaitError{Reason: "the database's connections were closed"}

// A Pool holds a process's databases, each opened at its first use. It is a
// [flow.Databases].
type Pool struct {
	secrets flow.Secrets
	closing sync.WaitGroup

	mu   sync.Mutex
	open map[pack.Database]*database // by all but Setup; nil once closed
}

// NewPool returns a Pool that finds connection strings in secrets. Call Close when done.
func NewPool(secrets flow.Secrets) *Pool {
	return &Pool{secrets: secrets, open: map[pack.Database]*database{}}
}

// Commit implements [flow.Databases].
func (p *Pool) Commit(ctx context.Context, tx *flow.Transaction) (flow.Result, error) {
	db, err := p.find(tx.Database)
	if err != nil {
		return flow.Result{}, err
	}
	if err := db.setUp(ctx, tx.Database.Setup); err != nil {
		return flow.Result{}, fmt.Errorf("database setup: %w", err)
	}
	result, err := db.commit(ctx, tx)
	switch {
	case db.driver.hopeless(err):
		err = pipeline.GiveUp(err)
	case err == nil && tx.WantRows && result.Rows == nil:
		err = pipeline.GiveUp(fmt.Errorf("the statement ran, but its rows are larger than %d MiB", maxRows>>20))
	}
	return result, err
}

// Close waits for the commits under way, and closes every connection.
func (p *Pool) Close() {
	p.mu.Lock()
	for _, db := range p.open {
		p.closing.Go(db.close)
	}
	p.open = nil
	p.mu.Unlock()
	p.closing.Wait()
}

// find returns the database that spec names now, since its secret may have been rotated.
func (p *Pool) find(spec pack.Database) (_ *database, err error) {
	spec.Setup = ""
	address := spec.SQLite
	if spec.Postgres != "" {
		if address, err = p.secrets.Secret(spec.Postgres); err != nil {
			return nil, &pipeline.WaitError{Reason: err.Error(), Shared: true}
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	previous := p.open[spec]
	switch {
	case p.open == nil:
		return nil, errClosed
	case previous != nil && previous.address == address:
		return previous, nil
	}
	var d driver
	if spec.Postgres != "" {
		d, err = openPostgres(spec.Postgres, address)
	} else {
		d, err = openSQLite(address)
	}
	if err != nil {
		return nil, &pipeline.WaitError{Reason: err.Error(), Shared: true}
	}
	if previous != nil {
		p.closing.Go(previous.close)
	}
	p.open[spec] = newDatabase(address, d)
	return p.open[spec], nil
}
