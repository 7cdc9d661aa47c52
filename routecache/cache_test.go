package routecache

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
)

func TestMain(m *testing.M) { leak.Check(m) }

const crm = `
namespace: crm
webhook: false
credentials:
  CRM-API: {baseUrl: "https://api.crm.example", bearer: TOKEN, limits: {read: [250000/24h, 100/10s]}}
routes:
  - {match: "contact.*", flow: vip, when: payload.vip == true}
  - {match: "contact.*", flow: sync, coalesce: 1s, retry: {attempts: 3}, also: [{flow: audit, ordered: false}]}
  - {match: "*", flow: vip}
flows:
  vip: {external: true}
  audit: {external: true}
  sync: {external: true}
`

const shop = `{namespace: shop, webhook: false, routes: [{match: order, flow: sync}], flows: {sync: {external: true}}}`

func open(t *testing.T, path string) *Cache {
	t.Helper()
	c, err := Open(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func apply(t *testing.T, c *Cache, documents ...string) {
	t.Helper()
	var packs []*pack.Pack
	for _, document := range documents {
		p, err := pack.Parse("pack.yaml", []byte(document))
		if err != nil {
			t.Fatal(err)
		}
		packs = append(packs, p)
	}
	if err := c.Apply(t.Context(), packs); err != nil {
		t.Fatal(err)
	}
}

func TestRoutesAndLimitsOutliveTheProcess(t *testing.T) {
	path := filepath.Join(t.TempDir(), "odd ?#% name.db")
	apply(t, open(t, path), crm, shop)
	c := open(t, path)
	routes, err := c.Resolve("crm", "contact.changed")
	if err != nil || len(routes) != 2 || routes[0].When == nil {
		t.Fatalf("got %+v, %v", routes, err)
	}
	second := routes[1]
	if got := fmt.Sprint(
		second.Flow,
		second.Coalesce,
		second.Retry.Attempts,
		second.Also[0].Unordered,
	); got != "sync1s 3 true" {
		t.Errorf("got %s", got)
	}
	if got := c.Limits(pack.CanonicalID("crm", "crm-api"), "read"); len(got) != 2 || got[0].Calls != 100 {
		t.Errorf("limits: %v", got)
	}
	if packs, err := c.Packs(t.Context()); err != nil || len(packs) != 2 {
		t.Errorf("%d packs, %v", len(packs), err)
	}
	if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 {
		t.Errorf("mode %v", info.Mode())
	}
}

func TestApplySweepsWhatNoPackDeclares(t *testing.T) {
	c := open(t, filepath.Join(t.TempDir(), "routes.db"))
	apply(t, c, crm, shop)
	apply(t, c, shop)
	for _, key := range [][2]string{{"crm", "contact.changed"}, {"shop", "refund"}} {
		if _, err := c.Resolve(key[0], key[1]); !errors.Is(err, pipeline.ErrRouteNotDeclared) {
			t.Errorf("%v: got %v", key, err)
		}
	}
	var rows int
	err := c.db.QueryRowContext(
		t.Context(),
		`SELECT (SELECT count(*) FROM routes) + (SELECT count(*) FROM credentials) + (SELECT count(*) FROM rate_limits)`,
	).Scan(
		&rows,
	)
	if err != nil || rows != 1 {
		t.Errorf("%d rows, %v", rows, err)
	}
}

func TestLostOrDamagedFileIsRebuilt(t *testing.T) {
	for name, harm := range map[string]func(string) error{
		"deleted": os.Remove,
		"damaged": func(path string) error {
			return os.WriteFile(path, []byte("this is no database, and long enough to show it"), 0o600)
		},
	} {
		for _, whileOpen := range []bool{true, false} {
			path := filepath.Join(t.TempDir(), "routes.db")
			c := open(t, path)
			apply(t, c, crm)
			if err := harm(path); err != nil {
				t.Fatal(err)
			}
			if !whileOpen {
				c = open(t, path)
			}
			apply(t, c, shop)
			if _, err := open(t, path).Resolve("shop", "order"); err != nil {
				t.Errorf("%s, while open %v: %v", name, whileOpen, err)
			}
		}
	}
}

func TestAFileOfAnotherVersionIsNeverRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "routes.db")
	c := open(t, path)
	apply(t, c, shop)
	if _, err := c.db.ExecContext(t.Context(), `PRAGMA user_version = 99`); err != nil {
		t.Fatal(err)
	}
	c = open(t, path)
	if routes, err := c.Resolve("shop", "order"); err == nil {
		t.Errorf("got %+v", routes)
	}
	apply(t, c, shop)
}

func TestAnInterruptionKeepsTheLastGoodPacks(t *testing.T) {
	path := filepath.Join(t.TempDir(), "routes.db")
	c := open(t, path)
	apply(t, c, shop)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := c.Apply(ended, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("Apply: %v", err)
	}
	if _, err := Open(ended, path); !errors.Is(err, context.Canceled) {
		t.Errorf("Open: %v", err)
	}
	if packs, err := open(t, path).Packs(t.Context()); len(packs) != 1 {
		t.Errorf("%d packs, %v", len(packs), err)
	}
}
