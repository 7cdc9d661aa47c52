package fleet

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// openConfig has no users, and is as durable as deploy/'s.
const openConfig = "server_name: $NATS_NAME\njetstream { store_dir: $NATS_STORE, sync_interval: always }\n"

// StartNATS starts one stock server, or a cluster of several, which sync every
// write and ask for no credentials. Later processes connect to them.
func (f *Fleet) StartNATS(ctx context.Context, nodes int) ([]*Process, error) {
	config := filepath.Join(f.dir, "nats.conf")
	if err := os.WriteFile(config, []byte(openConfig), 0o600); err != nil {
		return nil, err
	}
	return f.StartNATSWith(ctx, nodes, config)
}

// StartNATSWith is like StartNATS, with a configuration file and the
// environment that it needs. The fleet overrides its addresses, and sets
// NATS_NAME and NATS_STORE for it.
func (f *Fleet) StartNATSWith(ctx context.Context, nodes int, config string, env ...string) ([]*Process, error) {
	routes, urls := make([]string, nodes), make([]string, nodes)
	for i := range routes {
		routes[i] = "nats://" + freeAddress()
	}
	servers := make([]*Process, nodes)
	for i := range servers {
		p := f.add(Command{Program: "nats-server", Env: env})
		client, monitor := freeAddress(), freeAddress()
		p.NATS, p.Admin, p.readyPath = "nats://"+client, "http://"+monitor, "/healthz"
		p.command.Env = append(p.command.Env, "NATS_NAME="+p.Name, "NATS_STORE="+strconv.Quote(p.Data))
		p.command.Args = []string{"--config", config, "--addr", "127.0.0.1", "--port", portOf(client), "--http_port", portOf(monitor)}
		if nodes > 1 {
			p.command.Args = append(p.command.Args, "--cluster_name", "sluice", "--cluster", routes[i], "--routes", strings.Join(routes, ","))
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

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address) // freeAddress made it
	return port
}
