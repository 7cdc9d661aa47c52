package app

import (
	"cmp"
	"context"
	"net"
	"sync"

	"github.com/sluice/sluice/internal/flow"
	"github.com/sluice/sluice/internal/flow/flowrpc"
	"github.com/sluice/sluice/internal/intake"
	"github.com/sluice/sluice/internal/intake/webhook"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

func (a *App) startIngest(listener net.Listener) {
	inbox := a.store.Inbox()
	ingest := &intake.Ingest{Intakes: a.connectors, Inbox: inbox, Room: a.store.Gate()}
	a.join(a.store.InboxReaders(a.name), func(ctx context.Context, lease *streams.Lease) error {
		return inbox.Read(ctx, lease, &countingMapper{Ingest: ingest, stats: a.observer.stats})
	})
	a.background(inbox.Run)
	a.serve(webhook.NewServer(webhook.Config{
		Ingest: ingest, PublicURL: a.cfg.PublicURL, SpoolDir: a.cfg.Data,
		Observe: a.observer.webhook, Trace: a.observer.traceWebhook, Log: a.cfg.Log,
	}), listener)
}

func (a *App) startDispatch(ctx context.Context) error {
	remote, err := flowrpc.NewClient(a.store.Conn(), a.store.TransitBucket())
	if err != nil {
		return err
	}
	a.onClose(remote.Close)
	worker := pipeline.NewWorker(pipeline.WorkerConfig{
		Routes: a.connectors.cache, Flows: a.connectors, Refresh: a.connectors.Refresh,
		Records: a.connectors, Invoker: a.observer.traced(a.invoker(remote)),
		Observe: a.observer.try, Concurrency: a.cfg.Concurrency,
	})
	ops, err := a.startOperations(ctx, worker)
	if err != nil {
		return err
	}
	janitor := streams.JanitorConfig{Namespaces: a.connectors.Namespaces, FreeSpace: a.freeSpace, DeadBytes: ops.letters.Bytes}
	a.join(a.store.Dispatchers(a.name), func(ctx context.Context, lease *streams.Lease) error {
		partition, err := a.store.OpenPartition(ctx, lease)
		if err != nil {
			return err
		}
		defer partition.Close()
		defer ops.held.Add(partition)()
		if lease.Unit == 0 {
			var sweeping sync.WaitGroup
			defer sweeping.Wait()
			ctx, stop := context.WithCancel(ctx)
			defer stop()
			sweeping.Go(func() { a.store.RunJanitor(ctx, janitor) })
		}
		return worker.Work(ctx, partition, lease.Yield())
	})
	return nil
}

func (a *App) join(pool *streams.Pool, serve func(context.Context, *streams.Lease) error) {
	a.checks = append(a.checks, pool.Ready)
	a.background(func(ctx context.Context) { pool.Run(ctx, serve) })
}

// startFlowrunner serves this process's flows to other processes' dispatchers.
func (a *App) startFlowrunner() error {
	server, err := flowrpc.NewServer(flowrpc.ServerConfig{
		Conn: a.store.Conn(), Bucket: a.store.TransitBucket(), Invoker: a.observer.traced(a.invoker(nil)),
		Concurrency: cmp.Or(a.cfg.Concurrency, pipeline.DefaultConcurrency), Logger: a.cfg.Log,
	})
	if err != nil {
		return err
	}
	a.onClose(func() {
		_ = a.connectors.watch(func([]*pack.Pack) error { return nil }) // it cannot fail
		server.Shutdown()
	})
	return a.connectors.watch(func(packs []*pack.Pack) error {
		var served []flowrpc.Flow
		for _, p := range packs {
			for name, f := range p.Flows {
				if id := (flowrpc.Flow{Namespace: p.Namespace, Name: name}); !f.External || a.cfg.Flows[id] != nil {
					served = append(served, id)
				}
			}
		}
		return server.Serve(served)
	})
}

// invoker runs a flow in this process if it can, and else through remote.
func (a *App) invoker(remote pipeline.FlowInvoker) pipeline.FlowInvoker {
	return pipeline.FlowInvokerFunc(func(ctx context.Context, inv *pipeline.Invocation) (pipeline.Progress, error) {
		c := a.connectors.get(inv.Namespace)
		if c == nil {
			return nil, packGone(inv.Namespace)
		}
		invoker := c.flows
		f, declared := c.pack.Flows[inv.Flow]
		if !declared {
			return nil, packGone(inv.Namespace)
		}
		if f.External {
			invoker = a.cfg.Flows[flowrpc.Flow{Namespace: inv.Namespace, Name: inv.Flow}]
		}
		if invoker == nil {
			invoker = remote
		}
		if invoker == nil {
			return nil, packGone(inv.Namespace)
		}
		if f.External {
			return flow.InvokeExternal(ctx, invoker, inv)
		}
		return invoker.Invoke(ctx, inv)
	})
}
