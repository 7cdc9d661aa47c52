package fleet

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/rig/volatile"
)

const stockServer, volatileServer = "nats-server", "nats-volatile"

// A Durability says when a NATS server flushes its writes.
type Durability string

const (
	// SyncAlways flushes each write before it is acknowledged, as deploy/ has it.
	SyncAlways Durability = "sync_interval: always"
	// SyncByDefault leaves that to the server, which flushes every two minutes.
	SyncByDefault Durability = ""
)

// StartNATS starts one stock server, or a cluster of several, which sync every
// write and ask for no credentials. Later processes connect to them.
func (f *Fleet) StartNATS(ctx context.Context, nodes int) ([]*Process, error) {
	return f.startOpenNATS(ctx, stockServer, nodes, SyncAlways)
}

// StartVolatileNATS is like StartNATS, for servers that can suffer a
// [Process.CutPower]. [BuildVolatileNATS] must have run.
func (f *Fleet) StartVolatileNATS(ctx context.Context, nodes int, durability Durability) ([]*Process, error) {
	return f.startOpenNATS(ctx, volatileServer, nodes, durability)
}

func (f *Fleet) startOpenNATS(ctx context.Context, program string, nodes int, d Durability) ([]*Process, error) {
	config := filepath.Join(f.dir, "nats.conf")
	text := "server_name: $NATS_NAME\njetstream {\n  store_dir: $NATS_STORE\n  " + d + "\n}\n"
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		return nil, err
	}
	return f.startNATS(ctx, Command{Program: program, Args: []string{"--config", config}}, nodes)
}

// StartNATSWith is like StartNATS, with a configuration file and the
// environment that it needs. The fleet overrides its addresses, and sets
// NATS_NAME and NATS_STORE for it.
func (f *Fleet) StartNATSWith(ctx context.Context, nodes int, config string, env ...string) ([]*Process, error) {
	return f.startNATS(ctx, Command{Program: stockServer, Args: []string{"--config", config}, Env: env}, nodes)
}

func (f *Fleet) startNATS(ctx context.Context, c Command, nodes int) ([]*Process, error) {
	ports, err := f.reserve(3 * nodes)
	if err != nil {
		return nil, err
	}
	routes, urls := make([]string, nodes), make([]string, nodes)
	for i := range routes {
		routes[i] = "nats://" + ports[3*i].Address()
	}
	servers := make([]*Process, nodes)
	for i := range servers {
		p := f.add(c)
		client, monitor := ports[3*i+1], ports[3*i+2]
		p.NATS, p.Admin, p.readyPath = "nats://"+client.Address(), "http://"+monitor.Address(), "/healthz"
		p.command.Env = append(p.command.Env, "NATS_NAME="+p.Name, "NATS_STORE="+strconv.Quote(p.Data))
		p.command.Args = slices.Concat(c.Args, []string{
			"--addr", "127.0.0.1",
			"--port", strconv.Itoa(client.Number), "--http_port", strconv.Itoa(monitor.Number),
		})
		if c.Program == volatileServer {
			p.undo = p.Data + ".undo"
			p.command.Env = append(p.command.Env, volatile.UndoVariable+"="+p.undo)
			if err := os.Mkdir(p.undo, 0o700); err != nil {
				return nil, err
			}
		}
		if nodes > 1 {
			p.command.Args = append(p.command.Args,
				"--cluster_name", "sluice", "--cluster", routes[i], "--routes", strings.Join(routes, ","))
		}
		if err := p.Start(); err != nil {
			return nil, err
		}
		servers[i], urls[i] = p, p.NATS
	}
	f.mu.Lock()
	f.natsURL = strings.Join(urls, ",")
	f.mu.Unlock()
	return servers, each(nodes, func(i int) error { return servers[i].AwaitReady(ctx) })
}

// NATSURL lists the fleet's NATS servers, with commas. It is empty if there are none.
func (f *Fleet) NATSURL() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.natsURL
}
