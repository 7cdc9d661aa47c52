package bench

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/mattn/go-sqlite3"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/testenv"
)

func BenchmarkWebhooks(b *testing.B) {
	for _, c := range []struct {
		name string
		load
	}{
		{"1KB", load{}},
		{"100-a-body", load{perBody: 100, connections: 4}},
		{"200B", load{size: 200}},
		{"25KB", load{size: 25_000}},
		{"1MB", load{size: 1_000_000, connections: 8}},
		{"20MB", load{size: 20_000_000, connections: 2}},
		{"1-connection", load{connections: 1}},
		{"1000-connections", load{connections: 1000}},
		{"one-hot-object", load{objects: 1, events: 20_000}},
		{"5000-accounts", load{accounts: 5000}},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := newSink(b)
			p := up(b, []string{forward(s)})
			reportRate(b, c.rate(b, webhooks(p.Webhooks), s.arrived), p)
		})
	}
	b.Run("200-namespaces", func(b *testing.B) {
		s := newSink(b)
		p := up(b, namespaces(s, 200))
		reportRate(b, load{namespaces: 200}.rate(b, webhooks(p.Webhooks), s.arrived), p)
	})
	b.Run("10000-routes", func(b *testing.B) {
		s := newSink(b)
		var routes strings.Builder
		for kind := range 10_000 {
			fmt.Fprintf(&routes, "{match: kind%d, flow: sync},\n ", kind)
		}
		p := up(b, []string{strings.Replace(forward(s), `{match: "*", flow: sync}`, routes.String(), 1)})
		reportRate(b, load{kinds: 10_000}.rate(b, webhooks(p.Webhooks), s.arrived), p)
	})
}

func namespaces(s *sink, n int) (packs []string) {
	for i := range n {
		packs = append(packs, strings.Replace(forward(s), "crm", fmt.Sprint("crm", i), 1))
	}
	return packs
}

func BenchmarkLatency(b *testing.B) {
	s, arrival := newSink(b), make(chan time.Time, 1)
	s.onArrival = func([]byte) { arrival <- time.Now() }
	send, fields := webhooks(up(b, []string{forward(s)}).Webhooks)(), filler(900)
	took := make([]time.Duration, 500)
	for n := range took {
		time.Sleep(5 * time.Millisecond)
		body, sent := load{}.appendEvent(nil, n, fields), time.Now()
		if !send("crm", body) {
			b.Fatal("refused")
		}
		took[n] = (<-arrival).Sub(sent)
	}
	slices.Sort(took)
	report(b, map[string]float64{
		"p50-ms": took[len(took)/2].Seconds() * 1000, "p99-ms": took[len(took)*99/100].Seconds() * 1000,
	})
}

func BenchmarkProducers(b *testing.B) {
	for _, c := range []struct {
		name string
		load
		envelope bool
	}{
		{"vendor-body", load{}, false},
		{"100-a-body", load{perBody: 100, connections: 4}, false},
		{"envelope", load{}, true},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := newSink(b)
			p := up(b, []string{forward(s)})
			js := must(jetstream.New(connect(b, p)))
			publish := func(_ string, body []byte) bool {
				subject := "sluice.in.crm"
				if c.envelope {
					id := gjson.GetBytes(body, "object").Raw
					subject += ".changed"
					body = fmt.Appendf(nil, `{"objectKind":"contact","sourceId":%s,"payload":%s}`, id, body)
				}
				_, err := js.Publish(b.Context(), subject, body)
				return err == nil
			}
			reportRate(b, c.rate(b, func() transport { return publish }, s.arrived), p)
		})
	}
}

func BenchmarkRoles(b *testing.B) {
	for _, nodes := range []int{1, 3} {
		b.Run(fmt.Sprint(nodes, "-node"), func(b *testing.B) {
			s := newSink(b)
			_, ingest, _ := roles(b, forward(s), nodes, 1)
			reportRate(b, load{}.rate(b, webhooks(ingest.Webhooks), s.arrived), nil)
		})
	}
}

func BenchmarkFlows(b *testing.B) {
	b.Run("10-steps", func(b *testing.B) {
		s, steps := newSink(b), ""
		for i := range 9 {
			steps += fmt.Sprintf(`{when: "payload.p%d.amount >= 0", `+
				`set: {v%[1]d: "{!upper(payload.p%[1]d.label)} {!payload.p%[1]d.amount * 2}"}}, `, i)
		}
		steps += fmt.Sprintf(`{http: {method: POST, url: %q, json: {n: "{!payload.n}", all: "{![v0, v4, v8]}"}}}`,
			s.url)
		p := up(b, []string{withFlow("{steps: [" + steps + "]}")})
		reportRate(b, load{}.rate(b, webhooks(p.Webhooks), s.arrived), p)
	})
	b.Run("200ms-destination", func(b *testing.B) {
		s := newSink(b)
		s.onArrival = func([]byte) { time.Sleep(200 * time.Millisecond) }
		p := up(b, []string{forward(s)})
		reportRate(b, load{events: 20_000}.rate(b, webhooks(p.Webhooks), s.arrived), p)
	})
	b.Run("sqlite", func(b *testing.B) {
		path := filepath.Join(b.TempDir(), "mirror.db")
		mirror(b, "sqlite3", path+"?_journal_mode=WAL", "sqlite: "+path)
	})
	b.Run("postgres", func(b *testing.B) { mirror(b, "pgx", testenv.Postgres(b).URL(), "postgres: DATABASE") })
	b.Run("go", func(b *testing.B) {
		var runs atomic.Int64
		s := testenv.Start(b, testenv.Options{
			Pack: withFlow("{external: true}"), SecretValues: map[string]string{"CRM_SECRET": signingSecret},
			Config: sluice.Config{Logger: slog.New(slog.DiscardHandler), Flows: map[string]sluice.Flow{
				"crm.sync": sluice.Func(func(context.Context, sluice.Input[map[string]any, any]) error {
					runs.Add(1)
					return nil
				}),
			}},
		})
		base := strings.TrimSuffix(s.WebhookURL("crm"), "/hooks/crm")
		reportRate(b, load{}.rate(b, webhooks(base), func() int { return int(runs.Load()) }), nil)
	})
	b.Run("external", func(b *testing.B) {
		s, p := newSink(b), up(b, []string{withFlow("{external: true}")})
		nc := connect(b, p)
		must(nc.Subscribe("sluice.flow.crm.sync", func(m *nats.Msg) {
			s.note(gjson.GetBytes(m.Data, "event.payload.n"))
			_ = m.Respond([]byte(`{"outcome":"done"}`)) // without it the run comes again
		}))
		check(nc.Flush())
		reportRate(b, load{}.rate(b, webhooks(p.Webhooks), s.arrived), p)
	})
}

// mirror measures upserts into a table.
func mirror(b *testing.B, driver, source, database string) {
	db := must(sql.Open(driver, source))
	b.Cleanup(func() { check(db.Close()) })
	must(db.ExecContext(b.Context(), `CREATE TABLE contacts (id text PRIMARY KEY, body text)`))
	const upsert = "INSERT INTO contacts VALUES ({!event.sourceId}, {!payload}) " +
		"ON CONFLICT (id) DO UPDATE SET body = excluded.body"
	p := up(b, []string{withFlow(`{steps: [{sql: {query: "`+upsert+`"}}]}`) +
		"databases: {mirror: {" + database + "}}\n"}, "DATABASE="+source)
	reportRate(b, load{}.rate(b, webhooks(p.Webhooks), func() (rows int) {
		time.Sleep(50 * time.Millisecond) // counting is not free
		check(db.QueryRowContext(b.Context(), `SELECT count(*) FROM contacts`).Scan(&rows))
		return rows
	}), p)
}
