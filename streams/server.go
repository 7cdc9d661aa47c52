package streams

import (
	"log/slog"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/server"
)

// An Embedded is a NATS server inside this process.
type Embedded = server.Embedded

// EmbeddedConfig says where an [Embedded] lives.
type EmbeddedConfig = server.EmbeddedConfig

// ErrListen says that an embedded server cannot have its address.
var ErrListen = server.ErrListen

// StartEmbedded starts a server and waits until it takes connections.
func StartEmbedded(cfg EmbeddedConfig) (*Embedded, error) { return server.StartEmbedded(cfg) }

// Connect opens a connection that reconnects for ever. It honours the nats
// CLI's environment variables for credentials and TLS.
func Connect(address, name string, log *slog.Logger, more ...nats.Option) (*nats.Conn, error) {
	return server.Connect(address, name, log, more...)
}

// ConnectEmbedded is like [Connect], for the URL of an [Embedded]. Settings in
// the environment are for other servers, and are left out.
func ConnectEmbedded(address, name string, log *slog.Logger) (*nats.Conn, error) {
	return server.ConnectEmbedded(address, name, log)
}

// IsOutage reports whether err is what NATS gives while it is down or has no
// leader, so that the same call may work later.
func IsOutage(err error) bool { return jet.IsOutage(err) }
