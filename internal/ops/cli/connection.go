package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/streams"
)

// A connection is the flags by which a command finds a running Sluice.
type connection struct {
	NATS string `name:"nats" env:"SLUICE_NATS" placeholder:"URL" help:"NATS server. Defaults to the server of a 'sluice up' in --data, or to NATS_URL if that is set and --data is not given."`
	Data string `env:"SLUICE_DATA" default:"${data}" placeholder:"DIR" help:"The data folder of a 'sluice up' (default: ${default})."`
}

var quiet = slog.New(slog.DiscardHandler)

// AfterApply is called by kong. It leaves NATS empty if c means the server of a
// `sluice up`. A server that the environment names never wins over --data.
func (c *connection) AfterApply(line *kong.Context) error {
	given := func(flag string) bool {
		return slices.ContainsFunc(line.Path, func(p *kong.Path) bool { return p.Flag != nil && p.Flag.Name == flag })
	}
	if !given("data") {
		c.NATS = cmp.Or(c.NATS, os.Getenv("NATS_URL"))
	} else if !given("nats") {
		c.NATS = ""
	}
	return nil
}

// connect returns a connection that the caller closes.
func (c connection) connect() (*nats.Conn, error) {
	const name = "sluice cli"
	if c.NATS != "" {
		nc, err := streams.Connect(c.NATS, name, quiet)
		if err != nil && c.NATS == os.Getenv("NATS_URL") {
			err = fmt.Errorf("%w; the address is from NATS_URL, which --data overrides", err)
		}
		return nc, err
	}
	stored, err := os.ReadFile(filepath.Join(c.Data, app.URLFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no Sluice has run in %s: start `sluice up` here, or give --data or --nats", c.Data)
	} else if err != nil {
		return nil, err
	}
	nc, err := streams.ConnectEmbedded(strings.TrimSpace(string(stored)), name, quiet)
	if errors.Is(err, nats.ErrNoServers) {
		return nil, fmt.Errorf("%w; is `sluice up` running on %s?", err, c.Data)
	}
	return nc, err
}

// open opens the existing store. The caller closes its Conn.
func (c connection) open(ctx context.Context) (*streams.Store, error) {
	return c.withStore(func(nc *nats.Conn) (*streams.Store, error) { return streams.Open(ctx, nc, quiet) })
}

// create is like open, but first makes or reshapes the store if need be.
func (c connection) create(ctx context.Context, flags storeFlags) (*streams.Store, error) {
	return c.withStore(func(nc *nats.Conn) (*streams.Store, error) { return streams.Create(ctx, nc, flags.layout(), quiet) })
}

func (c connection) withStore(open func(*nats.Conn) (*streams.Store, error)) (*streams.Store, error) {
	nc, err := c.connect()
	if err != nil {
		return nil, err
	}
	store, err := open(nc)
	if err != nil {
		nc.Close()
	}
	return store, err
}
