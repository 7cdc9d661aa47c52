package fleet

import (
	"context"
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
		p := f.add(Command{Program: "nats-server", Env: env})
		client, monitor := ports[3*i+1], ports[3*i+2]
		p.NATS, p.Admin, p.readyPath = "nats://"+client.Address(), "http://"+monitor.Address(), "/healthz"
		p.command.Env = append(p.command.Env, "NATS_NAME="+p.Name, "NATS_STORE="+strconv.Quote(p.Data))
		p.command.Args = []string{
			"--config", config, "--addr", "127.0.0.1",
			"--port", strconv.Itoa(client.Number), "--http_port", strconv.Itoa(monitor.Number),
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
