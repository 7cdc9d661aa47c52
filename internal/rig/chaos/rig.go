package main

import (
	"context"
	_ "embed"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/rig/fleet"
	"github.com/sluice/sluice/streams"
)

//go:embed pack.yaml
var packYAML string

// A role names the processes that can stand in for each other.
type role string

const (
	natsServer role = "nats-server"
	ingest     role = "ingest"
	dispatch   role = "dispatch"
	flowrunner role = "flowrunner"
)

// A rig is a running deployment, and the world that it talks to.
type rig struct {
	*fleet.Fleet
	world    *world
	js       jetstream.JetStream
	replicas map[role][]*fleet.Process
	adding   sync.Mutex // guards replicas, when one is added under load
}

// startRig starts as many processes of each role as size says, and passes env
// to Sluice's. The caller must close the rig, even after an error.
func startRig(ctx context.Context, f *fleet.Fleet, w *world, size map[role]int, env ...string) (*rig, error) {
	r := &rig{Fleet: f, world: w, replicas: map[role][]*fleet.Process{}}
	var err error
	if r.replicas[natsServer], err = f.StartNATS(ctx, size[natsServer]); err != nil {
		return r, err
	}
	if err := f.Apply(ctx, packYAML, "WORLD="+w.server.URL, "SLUICE_MAX_STORE=1GiB"); err != nil {
		return r, err
	}
	if err := r.connect(f.NATSURL()); err != nil {
		return r, err
	}
	for _, role := range []role{ingest, dispatch, flowrunner} {
		if r.replicas[role], err = f.StartReplicas(ctx, size[role], fleet.Command{Program: string(role), Env: env}); err != nil {
			return r, err
		}
	}
	return r, nil
}

func (r *rig) connect(url string) error {
	nc, err := streams.Connect(url, "chaos", slog.New(slog.DiscardHandler))
	if err == nil {
		r.js, err = jetstream.New(nc)
	}
	return err
}

func (r *rig) close() {
	if r.js != nil {
		r.js.Conn().Close()
	}
	r.Close()
	r.world.server.Close()
}

// leaderOf returns the NATS server that leads a stream.
func (r *rig) leaderOf(ctx context.Context, stream string) (*fleet.Process, error) {
	servers, leader := r.replicas[natsServer], -1
	err := await(ctx, "find the leader of "+stream, func() bool {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if found, err := r.js.Stream(ctx, stream); err == nil {
			leader = slices.IndexFunc(servers, func(p *fleet.Process) bool { return p.Name == found.CachedInfo().Cluster.Leader })
		}
		return leader >= 0
	})
	if err != nil {
		return nil, err
	}
	return servers[leader], nil
}

// await polls for a state that sends no signal.
func await(ctx context.Context, what string, holds func() bool) error {
	for !holds() {
		if !concur.Sleep(ctx, 20*time.Millisecond) {
			return fmt.Errorf("%s: %w", what, ctx.Err())
		}
	}
	return nil
}
