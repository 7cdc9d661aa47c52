package app

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/streams"
)

// URLFile holds the embedded server's URL, in the data folder.
const URLFile = "nats.url"

// ErrDataInUse says that a data folder is locked.
var ErrDataInUse = errors.New("another process is using the data folder")

func (a *App) lockData() error {
	if err := os.MkdirAll(a.cfg.Data, 0o700); err != nil {
		return fmt.Errorf("data folder: %w", err)
	}
	lock := flock.New(a.cfg.dataFile("lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return fmt.Errorf("lock the data folder: %w", err)
	}
	if !locked {
		return fmt.Errorf("%w %s; give each its own with --data", ErrDataInUse, a.cfg.Data)
	}
	a.onClose(func() { _ = lock.Close() }) // the process's end unlocks it too
	return nil
}

func (a *App) openStore(ctx context.Context) error {
	connect := func(name string, log *slog.Logger, more ...nats.Option) (*nats.Conn, error) {
		return streams.Connect(a.cfg.NATS, name, log, more...)
	}
	a.NATSURL = a.cfg.NATS
	if a.NATSURL == "" {
		server, err := a.startEmbedded()
		if err != nil {
			return err
		}
		connect = server.Connect
	}
	// With inboxes of its own, a role's replies can be kept from other users.
	inbox := nats.CustomInboxPrefix("_INBOX_" + strings.Join(a.cfg.Roles.names(), "_"))
	nc, err := connect("sluice "+a.name, a.cfg.Log, inbox)
	if err != nil {
		return err
	}
	a.onClose(func() {
		_ = nc.Flush() // the last acknowledgements, which nothing depends on
		nc.Close()
	})
	a.store, err = streams.Create(ctx, nc, a.cfg.Layout, a.cfg.Log)
	return err
}

// closeOnceLost closes nc if NATS stays away for reconnectPatience, until stop
// is called. It is for a process that is stopping.
func closeOnceLost(nc *nats.Conn) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		for seen := time.Now(); !nc.IsClosed() && time.Since(seen) < reconnectPatience; {
			if !concur.Sleep(ctx, reconnectPatience/10) {
				return
			}
			if nc.IsConnected() {
				seen = time.Now()
			}
		}
		nc.Close()
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

func (a *App) startEmbedded() (*streams.Embedded, error) {
	// The password outlives a restart, so that producers can reconnect.
	password := rand.Text()
	if stored, err := os.ReadFile(a.cfg.dataFile(URLFile)); err == nil {
		if u, err := url.Parse(strings.TrimSpace(string(stored))); err == nil {
			if old, _ := u.User.Password(); old != "" {
				password = old
			}
		}
	}
	server, err := streams.StartEmbedded(streams.EmbeddedConfig{
		Dir: a.cfg.Data, Listen: a.cfg.NATSListen, Password: password, Offline: a.cfg.Roles == Roles{}, Log: a.cfg.Log,
	})
	if errors.Is(err, streams.ErrListen) {
		return nil, fmt.Errorf("%w; choose another address with --nats-listen", err)
	}
	if err != nil {
		return nil, err
	}
	a.onClose(server.Close)
	a.freeSpace = server.FreeSpace
	// The lock on the data folder proves that the last process of this name is
	// dead, so its leases need not run out first.
	a.NATSURL, a.name = server.URL(), "up"
	return server, os.WriteFile(a.cfg.dataFile(URLFile), []byte(a.NATSURL+"\n"), 0o600)
}
