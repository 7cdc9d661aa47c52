package database

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/flow"
)

const (
	maxGroup = 256
	// maxCulprits bounds how often a group is tried again without a member that failed.
	maxCulprits = 8
	// groupTimeout ends a group that is too slow, or whose server has gone.
	groupTimeout = 10 * time.Second
)

// A driver is one kind of database. It is safe for concurrent use.
type driver interface {
	// commit runs jobs in one transaction and fills in their results. In a
	// group, a statement must fail rather than keep the others waiting for
	// long. An error is a [memberError] if one job caused it, and a
	// [unavailableError] if no job can have.
	commit(ctx context.Context, jobs []*job, group bool) error
	// script runs statements that have no parameters.
	script(ctx context.Context, statements string) error
	// hopeless reports whether trying again cannot help with err.
	hopeless(err error) bool
	// writers is how many groups may be under way at once.
	writers() int
	close()
}

// A memberError is the failure of the job at index.
type memberError struct {
	index int
	error
}

func (e memberError) Unwrap() error { return e.error }

// An unavailableError says that no transaction could be started.
type unavailableError struct{ error }

func (e unavailableError) Unwrap() error { return e.error }

// errGoAlone tells a job's caller to try it outside a group.
var errGoAlone = errors.New("try alone")

// A job is a transaction on its way through a group.
type job struct {
	*flow.Transaction
	result flow.Result
	done   chan error
}

// A database gathers one driver's transactions into groups.
type database struct {
	address string
	driver  driver
	// jobs has no buffer: a caller that gives up has left nothing behind to run later.
	jobs    chan *job
	closed  chan struct{}
	writing sync.WaitGroup

	settingUp chan struct{} // a lock that a context can give up on
	scripts   sync.Map      // the setup scripts that have run
}

func newDatabase(address string, d driver) *database {
	db := &database{
		address: address, driver: d,
		jobs: make(chan *job), closed: make(chan struct{}), settingUp: make(chan struct{}, 1),
	}
	for range d.writers() {
		db.writing.Go(db.write)
	}
	return db
}

func (db *database) close() {
	close(db.closed)
	db.writing.Wait()
	db.driver.close()
}

// setUp runs script unless it has already succeeded.
func (db *database) setUp(ctx context.Context, script string) error {
	if _, done := db.scripts.Load(script); done || script == "" {
		return nil
	}
	select {
	case db.settingUp <- struct{}{}:
		defer func() { <-db.settingUp }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if _, done := db.scripts.Load(script); done {
		return nil
	}
	if err := db.driver.script(ctx, script); err != nil {
		return err
	}
	db.scripts.Store(script, true)
	return nil
}

func (db *database) commit(ctx context.Context, tx *flow.Transaction) (flow.Result, error) {
	j := &job{Transaction: tx, done: make(chan error, 1)}
	select {
	case db.jobs <- j:
	case <-db.closed:
		return flow.Result{}, errClosed
	case <-ctx.Done():
		return flow.Result{}, ctx.Err()
	}
	// Even if ctx ends: a write that landed after its run had returned could
	// undo the object's next one.
	err := <-j.done
	if errors.Is(err, errGoAlone) {
		err = db.driver.commit(ctx, []*job{j}, false)
	}
	if err != nil {
		return flow.Result{}, err
	}
	return j.result, nil
}

// write commits whatever has come in during the previous commit. It never
// lingers, so a lone transaction is not delayed.
func (db *database) write() {
	for {
		select {
		case first := <-db.jobs:
			db.commitGroup(db.gather(first))
		case <-db.closed:
			return
		}
	}
}

func (db *database) gather(first *job) []*job {
	group := []*job{first}
	for len(group) < maxGroup {
		select {
		case j := <-db.jobs:
			group = append(group, j)
		default:
			return group
		}
	}
	return group
}

func (db *database) commitGroup(group []*job) {
	ctx, cancel := context.WithTimeout(context.Background(), groupTimeout)
	defer cancel()
	verdict := errGoAlone
	for tries := 0; tries <= maxCulprits && len(group) > 0; tries++ {
		err := db.driver.commit(ctx, group, true)
		culprit, known := errors.AsType[memberError](err)
		if !known || ctx.Err() != nil {
			if _, unavailable := errors.AsType[unavailableError](err); unavailable || err == nil {
				verdict = err
			}
			break
		}
		// Its failure may be due to its company, so it is not final.
		group[culprit.index].done <- errGoAlone
		group = slices.Delete(group, culprit.index, culprit.index+1)
	}
	for _, j := range group {
		j.done <- verdict
	}
}
