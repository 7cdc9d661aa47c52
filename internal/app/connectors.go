package app

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/intake"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/routecache"
	"github.com/sluice/sluice/streams"
)

// A connector is an installed pack, compiled for this process's roles.
type connector struct {
	pack    *pack.Pack
	encoded []byte
	intake  *intake.Intake
	specs   map[string]pipeline.FlowSpec
	records pipeline.BatchReadClient // dispatch alone
	flows   pipeline.FlowInvoker     // flowrunner alone
}

// connectors follows the packs in NATS. It keeps a namespace's last good pack
// while NATS is away or a new one is unusable.
type connectors struct {
	store   *streams.Store
	cache   *routecache.Cache
	compile func(*pack.Pack) (*connector, error)
	log     *slog.Logger

	current atomic.Pointer[map[string]*connector]

	mu       sync.Mutex
	revision uint64
	changed  func([]*pack.Pack) error
}

func (c *connectors) get(namespace string) *connector { return (*c.current.Load())[namespace] }

// Namespaces returns the installed ones, sorted.
func (c *connectors) Namespaces() []string { return slices.Sorted(maps.Keys(*c.current.Load())) }

// Packs returns the packs in force, by namespace.
func (c *connectors) Packs() []*pack.Pack { return packsOf(*c.current.Load()) }

func packsOf(all map[string]*connector) (packs []*pack.Pack) {
	for _, namespace := range slices.Sorted(maps.Keys(all)) {
		packs = append(packs, all[namespace].pack)
	}
	return packs
}

// load starts from the cache, and then from NATS.
func (c *connectors) load(ctx context.Context) error {
	last := map[string]*connector{}
	cached, _ := c.cache.Packs(ctx) // it only stands in for packs that turn out unusable
	for _, p := range cached {
		if compiled, err := c.compile(p); err == nil {
			last[p.Namespace] = compiled
		}
	}
	c.current.Store(&last)
	return c.Refresh(ctx)
}

// Refresh switches to the packs that NATS has now.
func (c *connectors) Refresh(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	changes, revision, err := c.store.Packs().Changes(ctx, c.revision)
	old := *c.current.Load()
	if err != nil || len(changes) == 0 && (c.revision > 0 || len(old) == 0) {
		return err
	}
	next := map[string]*connector{}
	if c.revision > 0 { // else the changes are all that there is
		next = maps.Clone(old)
	}
	for _, change := range changes {
		delete(next, change.Namespace)
		if compiled := c.upgrade(old[change.Namespace], change); compiled != nil {
			next[change.Namespace] = compiled
		}
	}
	// Flows come before the routes that lead to them.
	c.current.Store(&next)
	packs := packsOf(next)
	if err := c.cache.Apply(ctx, packs); err != nil {
		return err
	}
	if c.changed != nil {
		if err := c.changed(packs); err != nil {
			return err
		}
	}
	c.revision = revision
	return nil
}

// upgrade returns what a namespace runs after a change.
func (c *connectors) upgrade(old *connector, change streams.PackChange) *connector {
	if change.Encoded == nil {
		return nil
	} else if old != nil && bytes.Equal(old.encoded, change.Encoded) {
		return old
	}
	p, err := pack.Decode(change.Encoded)
	var compiled *connector
	if err == nil {
		compiled, err = c.compile(p)
	}
	if err != nil {
		c.log.Error("cannot use an installed pack; keeping the last good one", "namespace", change.Namespace, "error", err)
		return old
	}
	compiled.encoded = change.Encoded
	c.log.Info("pack in force", "namespace", change.Namespace)
	return compiled
}

// watch calls changed with the packs in force, now and after each change.
func (c *connectors) watch(changed func([]*pack.Pack) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changed = changed
	return changed(c.Packs())
}

// Intake implements [intake.Intakes].
func (c *connectors) Intake(namespace string) (*intake.Intake, error) {
	if found := c.get(namespace); found != nil {
		return found.intake, nil
	}
	return nil, pipeline.ErrPackMissing
}

// Flow implements [pipeline.FlowCatalog].
func (c *connectors) Flow(namespace, name string) pipeline.FlowSpec {
	if found := c.get(namespace); found != nil {
		return found.specs[name]
	}
	return pipeline.FlowSpec{}
}

// Read implements [pipeline.BatchReadClient].
func (c *connectors) Read(ctx context.Context, event *pipeline.QueueEnvelope) (json.RawMessage, error) {
	if found := c.get(event.Namespace); found != nil {
		return found.records.Read(ctx, event)
	}
	return nil, packGone(event.Namespace)
}

// packGone puts off a run whose pack was removed after it was routed. Its
// next try finds it unrouted.
func packGone(namespace string) error {
	return &pipeline.WaitError{Reason: fmt.Sprintf("the pack of %s is not installed", namespace)}
}
