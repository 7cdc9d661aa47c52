package routecache

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/pack/formula"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/throttle"
)

// A snapshot is the tables in memory.
type snapshot struct {
	routes map[string]*routeTable
	limits map[limitKey][]throttle.Limit
}

type limitKey struct{ credential, endpointClass string }

func (s *snapshot) Resolve(namespace, eventKind string) ([]pipeline.Route, error) {
	if table := s.routes[namespace]; table != nil {
		if routes := table.match(eventKind); len(routes) > 0 {
			return routes, nil
		}
	}
	return nil, pipeline.ErrRouteNotDeclared
}

func readSnapshot(ctx context.Context, db *sql.DB) (*snapshot, error) {
	s := &snapshot{routes: map[string]*routeTable{}, limits: map[limitKey][]throttle.Limit{}}
	return s, errors.Join(s.readRoutes(ctx, db), s.readLimits(ctx, db))
}

func (s *snapshot) readRoutes(ctx context.Context, db *sql.DB) error {
	var (
		namespace, pattern, condition string
		branch                        int
		t                             pipeline.Target
	)
	edition := time.Now().UnixNano()
	return eachRow(ctx, db, `
		SELECT namespace, branch, event_kind, flow, steps, condition, unordered, coalesce, attempts, backoff, max_backoff
		FROM routes ORDER BY namespace, position, branch`,
		[]any{
			&namespace, &branch, &pattern, &t.Flow, &t.Steps, &condition, &t.Unordered, &t.Coalesce,
			&t.Retry.Attempts, &t.Retry.Backoff, &t.Retry.MaxBackoff,
		},
		func() (err error) {
			t.When = nil
			if condition != "" {
				t.When, err = formula.Compile(condition, pack.RouteNames()...)
			}
			table := s.routes[namespace]
			if table == nil {
				table = &routeTable{}
				s.routes[namespace] = table
			}
			if branch == 0 || len(table.routes) == 0 {
				table.add(pattern, pipeline.Route{ID: pipeline.DigestOf(pattern, condition).String(), Edition: edition, Target: t})
			} else {
				last := &table.routes[len(table.routes)-1]
				last.Also = append(last.Also, t)
			}
			return err
		})
}

func (s *snapshot) readLimits(ctx context.Context, db *sql.DB) error {
	var key limitKey
	var limit throttle.Limit
	return eachRow(ctx, db, `SELECT credential, endpoint_class, calls, per FROM rate_limits ORDER BY per`,
		[]any{&key.credential, &key.endpointClass, &limit.Calls, &limit.Per},
		func() error {
			s.limits[key] = append(s.limits[key], limit)
			return nil
		})
}

// maxRemembered bounds the answers that a table keeps, since senders choose the kinds.
const maxRemembered = 20_000

// A routeTable is one namespace's routes. It remembers its answers, so that
// their cost does not grow with its length.
type routeTable struct {
	routes   []pipeline.Route
	patterns pack.Patterns

	answers    sync.Map // by event kind
	remembered atomic.Int64
}

func (t *routeTable) add(pattern string, route pipeline.Route) {
	t.routes = append(t.routes, route)
	t.patterns.Add(pattern)
}

// match returns the routes for a kind, up to the first that takes every event.
func (t *routeTable) match(eventKind string) []pipeline.Route {
	if answer, ok := t.answers.Load(eventKind); ok {
		return answer.([]pipeline.Route)
	}
	var routes []pipeline.Route
	for _, i := range t.patterns.Matching(eventKind) {
		routes = append(routes, t.routes[i])
		if t.routes[i].When == nil {
			break
		}
	}
	asked := t.remembered.Add(1)
	if asked <= maxRemembered {
		t.answers.Store(strings.Clone(eventKind), routes) // or it would hold on to the whole event
	}
	return routes
}
