package testenv

import (
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// A NATSServer is a stock NATS server with JetStream.
type NATSServer struct {
	options *server.Options
	server  *server.Server
}

// NATS starts a server.
func NATS(t testing.TB) *NATSServer {
	t.Helper()
	s := &NATSServer{options: serverOptions(t)}
	s.Start(t)
	t.Cleanup(s.Stop)
	return s
}

// Cluster starts three servers, and waits until they can create streams.
func Cluster(t testing.TB) []*NATSServer {
	t.Helper()
	var routes []*url.URL
	servers := make([]*NATSServer, 3)
	for i := range servers {
		options := serverOptions(t)
		options.ServerName = fmt.Sprint("nats-", i)
		options.Cluster = server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: reservePort(t)}
		routes = append(routes, &url.URL{Scheme: "nats", Host: fmt.Sprint("127.0.0.1:", options.Cluster.Port)})
		servers[i] = &NATSServer{options: options}
	}
	for _, s := range servers {
		s.options.Routes = routes
		s.Start(t)
		t.Cleanup(s.Stop)
	}
	Eventually(t, "the cluster has a leader", func() bool {
		for _, s := range servers {
			if s.server.JetStreamIsLeader() {
				return len(s.server.JetStreamClusterPeers()) == len(servers)
			}
		}
		return false
	})
	return servers
}

func serverOptions(t testing.TB) *server.Options {
	return &server.Options{
		Host: "127.0.0.1", Port: reservePort(t), NoSigs: true, NoLog: true,
		JetStream: true, StoreDir: t.TempDir(), JetStreamMaxStore: 1 << 40, JetStreamMaxMemory: 1 << 30,
	}
}

// Start starts a stopped server again, on the same port and files.
func (s *NATSServer) Start(t testing.TB) {
	t.Helper()
	var err error
	s.server, err = server.NewServer(s.options.Clone())
	if err != nil {
		t.Fatal(err)
	}
	s.server.Start()
	if !s.server.ReadyForConnections(patience) {
		t.Fatal("NATS did not start")
	}
}

// Stop stops the server.
func (s *NATSServer) Stop() {
	s.server.Shutdown()
	s.server.WaitForShutdown()
}

// URL returns the address for clients.
func (s *NATSServer) URL() string { return fmt.Sprint("nats://127.0.0.1:", s.options.Port) }

// Connect returns a new connection to the server.
func (s *NATSServer) Connect(t testing.TB) *nats.Conn {
	t.Helper()
	return connect(t, s.URL())
}

func connect(t testing.TB, address string) *nats.Conn {
	t.Helper()
	nc, err := nats.Connect(address, nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(nc.Close)
	return nc
}
