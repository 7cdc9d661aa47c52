// Package flags has the groups of flags that several commands share, and what
// they do with them.
package flags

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

// A Connection is the flags by which a command finds a running Sluice.
type Connection struct {
	NATS string `name:"nats" env:"SLUICE_NATS" placeholder:"URL" help:"NATS server. Defaults to the server of a 'sluice up' in --data, or to NATS_URL if that is set and --data is not given."`
	Data string `env:"SLUICE_DATA" default:"${data}" placeholder:"DIR" help:"The data folder of a 'sluice up' (default: ${default})."`
}

// Quiet is the log of a command, which says what went wrong by its error.
var Quiet = slog.New(slog.DiscardHandler)

// AfterApply is called by kong. It leaves NATS empty if c means the server of a
// `sluice up`. A server that the environment names never wins over --data.
func (c *Connection) AfterApply(line *kong.Context) error {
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

// Connect returns a connection that the caller closes.
func (c Connection) Connect() (*nats.Conn, error) {
	const name = "sluice cli"
	if c.NATS != "" {
		nc, err := streams.Connect(c.NATS, name, Quiet)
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
	nc, err := streams.ConnectEmbedded(strings.TrimSpace(string(stored)), name, Quiet)
	if errors.Is(err, nats.ErrNoServers) {
		return nil, fmt.Errorf("%w; is `sluice up` running on %s?", err, c.Data)
	}
	return nc, err
}

// Open opens the existing store. The caller closes its Conn.
func (c Connection) Open(ctx context.Context) (*streams.Store, error) {
	return c.withStore(func(nc *nats.Conn) (*streams.Store, error) { return streams.Open(ctx, nc, Quiet) })
}

// Create is like open, but first makes or reshapes the store if need be.
func (c Connection) Create(ctx context.Context, shape StoreLayout) (*streams.Store, error) {
	return c.withStore(func(nc *nats.Conn) (*streams.Store, error) {
		return streams.Create(ctx, nc, shape.Layout(), Quiet)
	})
}

func (c Connection) withStore(open func(*nats.Conn) (*streams.Store, error)) (*streams.Store, error) {
	nc, err := c.Connect()
	if err != nil {
		return nil, err
	}
	store, err := open(nc)
	if err != nil {
		nc.Close()
	}
	return store, err
}
