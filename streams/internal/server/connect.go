// Package server connects to a NATS server, and runs one inside the process.
package server

import (
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/streams/internal/jet"
)

// The oldest server that can reset a consumer and take a fast batch.
const minServerMajor, minServerMinor = 2, 14

// Connect opens a connection that reconnects for ever. It honours the nats
// CLI's environment variables for credentials and TLS.
func Connect(address, name string, log *slog.Logger, more ...nats.Option) (*nats.Conn, error) {
	fromEnv, err := environmentOptions()
	if err != nil {
		return nil, err
	}
	return connect(address, name, log, append(fromEnv, more...))
}

// ConnectEmbedded is like [Connect], for the URL of an [Embedded]. Settings in
// the environment are for other servers, and are left out.
func ConnectEmbedded(address, name string, log *slog.Logger) (*nats.Conn, error) {
	return connect(address, name, log, nil)
}

func connect(address, name string, log *slog.Logger, more []nats.Option) (*nats.Conn, error) {
	options := []nats.Option{
		nats.Name(name),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250 * time.Millisecond),
		nats.IgnoreAuthErrorAbort(),
		// A publish that was buffered through an outage could land long after
		// its sender gave up, and out of order.
		nats.ReconnectBufSize(-1),
		nats.PingInterval(2 * time.Second),
		nats.MaxPingsOutstanding(2),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				log.Warn("lost NATS; reconnecting", "error", err)
			}
		}),
		nats.ReconnectHandler(func(nc *nats.Conn) { log.Info("reconnected to NATS", "server", nc.ConnectedAddr()) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Error("NATS", "error", err) }),
	}
	hosts, err := hostsOf(address)
	if err != nil {
		return nil, err
	}
	nc, err := nats.Connect(address, append(options, more...)...)
	if err != nil {
		return nil, fmt.Errorf("connect to NATS at %s: %w", hosts, err)
	}
	if err := checkServer(nc.ConnectedServerVersion(), nc.MaxPayload()); err != nil {
		nc.Close()
		return nil, fmt.Errorf("NATS at %s: %w", hosts, err)
	}
	return nc, nil
}

func environmentOptions() ([]nats.Option, error) {
	var options []nats.Option
	if file := os.Getenv("NATS_CREDS"); file != "" {
		options = append(options, nats.UserCredentials(file))
	}
	if file := os.Getenv("NATS_NKEY"); file != "" {
		option, err := nats.NkeyOptionFromSeed(file)
		if err != nil {
			return nil, fmt.Errorf("NATS_NKEY: %w", err)
		}
		options = append(options, option)
	}
	if user := os.Getenv("NATS_USER"); user != "" {
		options = append(options, nats.UserInfo(user, os.Getenv("NATS_PASSWORD")))
	}
	if token := os.Getenv("NATS_TOKEN"); token != "" {
		options = append(options, nats.Token(token))
	}
	if file := os.Getenv("NATS_CA"); file != "" {
		options = append(options, nats.RootCAs(file))
	}
	if file := os.Getenv("NATS_CERT"); file != "" {
		options = append(options, nats.ClientCert(file, os.Getenv("NATS_KEY")))
	}
	return options, nil
}

// hostsOf returns a list of URLs without their passwords, for messages.
func hostsOf(address string) (string, error) {
	var hosts []string
	for one := range strings.SplitSeq(address, ",") {
		one = strings.TrimSpace(one)
		if !strings.Contains(one, "://") {
			one = "nats://" + one
		}
		u, err := url.Parse(one)
		if err != nil { // its text would quote the password
			return "", fmt.Errorf("NATS URL number %d is not of the form nats://user:password@host:port", len(hosts)+1)
		}
		hosts = append(hosts, u.Host)
	}
	return strings.Join(hosts, ", "), nil
}

func checkServer(version string, maxPayload int64) error {
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil {
		return fmt.Errorf("cannot read its version %q", version)
	}
	if major < minServerMajor || major == minServerMajor && minor < minServerMinor {
		return fmt.Errorf("version %s is too old: Sluice needs %d.%d or later", version, minServerMajor, minServerMinor)
	}
	if maxPayload < jet.StockMaxPayload {
		return fmt.Errorf("its max_payload is %d: Sluice needs the default of %d or more",
			maxPayload, jet.StockMaxPayload)
	}
	return nil
}
