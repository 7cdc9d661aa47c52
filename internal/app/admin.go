package app

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/console"
	"github.com/sluice/sluice/internal/ops/control"
	"github.com/sluice/sluice/internal/ops/telemetry"
)

// startAdmin serves the admin port from early on, so that a slow start does
// not look like a dead process.
func (a *App) startAdmin(ctx context.Context) (*http.ServeMux, error) {
	token, err := console.LoadToken(a.secrets, a.cfg.Data)
	if err != nil {
		return nil, err
	}
	listener, err := listen(ctx, a.cfg.Admin, "--admin")
	if err != nil {
		return nil, err
	}
	a.Admin, a.ConsoleToken = listener.Addr(), token
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := a.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	server := &http.Server{
		Handler: mux, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
	}
	a.background(func(ctx context.Context) { serve(ctx, server, listener, a.cfg.Log) })
	return mux, nil
}

// completeAdmin adds the metrics and the console, which need NATS.
func (a *App) completeAdmin(mux *http.ServeMux) {
	client := control.NewClient(a.store.Conn())
	sources := telemetry.Sources{Stats: a.observer.stats, Packs: a.packs.Packs, Ready: a.Ready}
	if a.cfg.Roles.Dispatch {
		sources.Status = func(ctx context.Context, r api.StatusRequest) (*api.Status, error) {
			return api.OpStatus.Call(ctx, client, r)
		}
	}
	mux.Handle("GET /metrics", a.observer.metrics.Handler(sources))
	mux.Handle("/", console.NewHandler(console.Config{Control: client, Packs: a.packs.Packs, Token: a.ConsoleToken}))
}
