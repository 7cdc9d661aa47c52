// Package sluice embeds Sluice in a Go program, so that Go functions can be
// its flows.
//
// A pack marks a flow `external: true`, and [Config.Flows] supplies the
// function. All else is as with `sluice up`: webhooks are verified and on disk
// before they are answered, and each object's events run one at a time, in
// order, at least once.
package sluice

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/flow/flowrpc"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

// Config mirrors the flags of `sluice up`. Each zero field takes that flag's default.
type Config struct {
	// Packs is a folder of packs, which is applied again when it changes.
	Packs string
	// Flows holds a function for each external flow that runs in this
	// process, by "<namespace>.<flow>".
	Flows map[string]Flow

	// Data is a folder for this process alone.
	Data string
	// Secrets is a folder with one file for each secret.
	Secrets string
	// Listen takes webhooks, and Admin serves health, metrics and the console.
	// Port 0 picks a free one.
	Listen, Admin string
	// PublicURL is the address that vendors call, for schemes that sign it.
	PublicURL string
	// NATS is a server's URL. If it is empty, one is embedded at NATSListen.
	NATS, NATSListen string
	// Concurrency is the most flow runs at a time.
	Concurrency int
	// Retain and MaxStore bound the history in time, and the store in bytes.
	Retain   time.Duration
	MaxStore int64
	// MaxMemory bounds the bytes that waiting and running work takes in memory.
	// Senders that fill their share of it are slowed, and then refused.
	MaxMemory int64
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Run runs Sluice until ctx ends, and then lets the runs in flight finish.
func Run(ctx context.Context, cfg Config) error {
	server, err := Start(ctx, cfg)
	if err != nil {
		return err
	}
	defer server.Close()
	<-ctx.Done()
	return nil
}

// A Server is a running Sluice.
type Server struct{ app *app.App }

// Start starts Sluice and returns once it takes webhooks. ctx bounds the start alone.
func Start(ctx context.Context, cfg Config) (*Server, error) {
	log := cmp.Or(cfg.Logger, slog.Default())
	flows := map[flowrpc.Flow]pipeline.FlowInvoker{}
	for key, flow := range cfg.Flows {
		namespace, name, ok := strings.Cut(key, ".")
		if !ok || flow.invoke == nil {
			return nil, fmt.Errorf(`flow %q: want a key like "crm.sync" and a value from sluice.Func`, key)
		}
		flows[flowrpc.Flow{Namespace: namespace, Name: name}] = flow.guarded(log)
	}
	if cfg.Concurrency < 0 {
		return nil, fmt.Errorf("concurrency is %d: it cannot be negative", cfg.Concurrency)
	}
	a, err := app.Start(ctx, app.Config{
		Roles: app.AllRoles, Flows: flows, Packs: cmp.Or(cfg.Packs, app.DefaultPacks),
		Data: cmp.Or(cfg.Data, app.DefaultData), Secrets: cfg.Secrets,
		Listen: cmp.Or(cfg.Listen, app.DefaultListen), Admin: cmp.Or(cfg.Admin, app.DefaultAdmin),
		PublicURL: cfg.PublicURL, NATS: cfg.NATS, NATSListen: cmp.Or(cfg.NATSListen, app.DefaultNATSListen),
		Concurrency: cfg.Concurrency, Layout: streams.Layout{Retain: cfg.Retain, MaxStore: cfg.MaxStore},
		MaxMemory: cfg.MaxMemory, Log: log,
	})
	if err != nil {
		return nil, err
	}
	return &Server{a}, nil
}

// WebhookURL returns where this machine reaches a namespace's webhooks.
func (s *Server) WebhookURL(namespace string) string {
	return app.LocalURL(s.app.Webhooks) + "/hooks/" + namespace
}

// AdminURL returns where this machine reaches the admin port.
func (s *Server) AdminURL() string { return app.LocalURL(s.app.Admin) }

// NATSURL returns the NATS server's URL. An embedded one's holds its password.
func (s *Server) NATSURL() string { return s.app.NATSURL }

// Close stops taking webhooks, lets the runs in flight finish, and stops.
// Work that has not begun stays in the store.
func (s *Server) Close() { s.app.Close() }
