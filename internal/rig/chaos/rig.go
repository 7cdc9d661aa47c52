package main

import (
	"cmp"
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

const (
	namespace = "chaos"
	storeSize = "SLUICE_MAX_STORE=1GiB"
)

// flowOfKind follows the pack's routes.
var flowOfKind = map[string]string{"plain": "copy", "coalesced": "copy", "read": "sync", stuckFlow: stuckFlow}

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
	fleet    *fleet.Fleet
	world    *world
	js       jetstream.JetStream
	replicas map[role][]*fleet.Process
	adding   sync.Mutex // guards replicas, when one is added under load
}

// newRig returns a rig with no processes. The caller must close it.
func newRig(f *fleet.Fleet, w *world) *rig {
	return &rig{fleet: f, world: w, replicas: map[role][]*fleet.Process{}}
}

// A setup says what a rig starts.
type setup struct {
	// pack stands in for packYAML, if it is set.
	pack string
	// size is how many processes each role has.
	size map[role]int
	// env goes to Sluice's processes.
	env []string
	// timeout bounds the flows' calls. Zero is the pack's own.
	timeout time.Duration
	// volatile starts NATS servers that can have a power cut, with that durability.
	volatile   bool
	durability fleet.Durability
}

func (r *rig) start(ctx context.Context, s setup) (err error) {
	if s.volatile {
		r.replicas[natsServer], err = r.fleet.StartVolatileNATS(ctx, s.size[natsServer], s.durability)
	} else {
		r.replicas[natsServer], err = r.fleet.StartNATS(ctx, s.size[natsServer])
	}
	if err != nil {
		return err
	}
	vars := []string{"WORLD=" + r.world.server.URL, storeSize}
	if s.timeout > 0 {
		vars = append(vars, "CALL_TIMEOUT="+s.timeout.String())
	}
	if err := r.fleet.Apply(ctx, cmp.Or(s.pack, packYAML), vars...); err != nil {
		return err
	}
	if err := r.connect(r.fleet.NATSURL()); err != nil {
		return err
	}
	for _, role := range []role{ingest, dispatch, flowrunner} {
		command := fleet.Command{Program: string(role), Env: s.env}
		r.replicas[role], err = r.fleet.StartReplicas(ctx, s.size[role], command)
		if err != nil {
			return err
		}
	}
	return nil
}

// Command runs `sluice` with args, and returns its standard output.
func (r *rig) Command(ctx context.Context, args ...string) (string, error) {
	return r.fleet.Run(ctx, fleet.Command{Program: "sluice", Args: args})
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
	r.fleet.Close()
	r.world.server.Close()
}

// leaderOf returns the NATS server that leads a stream.
func (r *rig) leaderOf(ctx context.Context, stream string) (*fleet.Process, error) {
	servers, leader := r.replicas[natsServer], -1
	err := await(ctx, "find the leader of "+stream, func() bool {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if found, err := r.js.Stream(ctx, stream); err == nil {
			name := found.CachedInfo().Cluster.Leader
			leader = slices.IndexFunc(servers, func(p *fleet.Process) bool { return p.Name == name })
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
