package app

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/flow"
	"github.com/sluice/sluice/internal/flow/flowrpc"
	"github.com/sluice/sluice/internal/intake"
	"github.com/sluice/sluice/internal/outbound/accounts"
	"github.com/sluice/sluice/internal/outbound/batchread"
	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/internal/outbound/database"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/routecache"
	"github.com/sluice/sluice/throttle"
)

const (
	refreshEvery = 500 * time.Millisecond
	// Several batches' worth of runs wait for records, so that one fills while
	// others are in flight.
	batchesAhead, minReadAhead = 4, 256
)

// startPacks applies the folder, if there is one, and follows the installed packs.
func (a *App) startPacks(ctx context.Context, folder *packFolder) error {
	cache, err := routecache.Open(ctx, a.dataFile("routes.db"))
	if err != nil {
		return err
	}
	a.onClose(func() { _ = cache.Close() }) // each write was committed
	var deps flow.Deps
	if a.cfg.Roles.Dispatch || a.cfg.Roles.Flowrunner {
		if deps, err = a.startCallouts(ctx, cache); err != nil {
			return err
		}
	}
	a.connectors = &connectors{
		store: a.store, cache: cache, log: a.cfg.Log,
		compile: func(p *pack.Pack) (*connector, error) { return a.compile(p, deps) },
	}
	if folder != nil {
		if err := folder.apply(ctx, a.store); err != nil {
			return err
		}
		a.background(func(ctx context.Context) { folder.watch(ctx, a.store) })
	}
	if err := a.connectors.load(ctx); err != nil {
		return err
	}
	for id := range a.cfg.Flows {
		if c := a.connectors.get(id.Namespace); c == nil || !c.pack.Flows[id.Name].External {
			return fmt.Errorf("flow %s.%s has a function, but no pack declares it with `external: true`", id.Namespace, id.Name)
		}
	}
	a.warnOfMissingSecrets()
	a.background(func(ctx context.Context) {
		a.store.Loops().Every(ctx, refreshEvery, "refresh the packs", a.connectors.Refresh)
	})
	return nil
}

// startCallouts starts what reads and flow steps act through.
func (a *App) startCallouts(ctx context.Context, limits throttle.LimitProvider) (flow.Deps, error) {
	key := accounts.Key{Secrets: a.secrets, DataDir: a.cfg.Data}
	if a.cfg.NATS == "" { // replicas elsewhere could not know a generated key
		if err := key.Ensure(); err != nil {
			return flow.Deps{}, err
		}
	}
	js, err := jetstream.New(a.store.Conn())
	if err != nil {
		return flow.Deps{}, err
	}
	throttler, err := throttle.NewShared(ctx, limits, a.store.QuotaBucket())
	if err != nil {
		return flow.Deps{}, err
	}
	a.onClose(throttler.Close)
	engine := callout.New(callout.Options{
		Throttler: throttler, Secrets: a.secrets, Accounts: accounts.New(a.store.AccountsBucket(), key),
		Observe: a.observer.call, Trace: a.observer.traceCall,
	})
	a.onClose(engine.Close)
	databases := database.NewPool(a.secrets)
	a.onClose(databases.Close)
	return flow.Deps{Callout: engine, Secrets: a.secrets, Databases: databases, Publisher: flowrpc.NewPublisher(js), Logger: a.cfg.Log}, nil
}

func (a *App) compile(p *pack.Pack, deps flow.Deps) (c *connector, err error) {
	c = &connector{pack: p, specs: flowSpecs(p)}
	if c.intake, err = intake.NewIntake(p, a.secrets); err != nil {
		return nil, err
	}
	if a.cfg.Roles.Dispatch {
		if c.records, err = batchread.New(p, deps.Callout); err != nil {
			return nil, err
		}
	}
	if a.cfg.Roles.Flowrunner {
		c.flows, err = flow.Compile(p, deps)
	}
	return c, err
}

func flowSpecs(p *pack.Pack) map[string]pipeline.FlowSpec {
	readAhead := minReadAhead
	for _, read := range p.Reads {
		readAhead = max(readAhead, batchesAhead*read.BatchSize())
	}
	specs := map[string]pipeline.FlowSpec{}
	for name, f := range p.Flows {
		spec := pipeline.FlowSpec{Concurrency: f.Concurrency}
		if need := f.RecordNeed(); need != pack.RecordNone {
			spec.ReadAhead, spec.RecordOptional = readAhead, need == pack.RecordOptional
		}
		specs[name] = spec
	}
	return specs
}

// warnOfMissingSecrets is only a warning, since secrets are looked up at each
// use and work waits for them.
func (a *App) warnOfMissingSecrets() {
	for _, p := range a.connectors.Packs() {
		for _, name := range a.cfg.Roles.secretNames(p) {
			if _, err := a.secrets.Secret(name); err != nil {
				a.cfg.Log.Warn(err.Error(), "namespace", p.Namespace)
			}
		}
	}
}

// WebhookNamespaces returns the namespaces that take webhooks, sorted.
func (a *App) WebhookNamespaces() (namespaces []string) {
	for _, p := range a.connectors.Packs() {
		if p.AcceptsWebhooks() {
			namespaces = append(namespaces, p.Namespace)
		}
	}
	return namespaces
}
