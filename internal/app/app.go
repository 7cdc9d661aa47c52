// Package app wires Sluice's parts into running roles. It is the one place
// that knows them all.
package app

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/flow/flowrpc"
	"github.com/sluice/sluice/internal/ops/console"
	"github.com/sluice/sluice/internal/pack/inforce"
	"github.com/sluice/sluice/internal/pack/install"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

// drainFor is how long HTTP requests may go on once a process is to stop. Runs
// have no such limit: each ends with the step that it is in.
const drainFor = 10 * time.Second

// A process that is to stop waits this long for a lost connection to come back.
const reconnectPatience = 2 * time.Second

// A start waits up to startPatience for NATS.
const startPatience, startAgainAfter = time.Minute, 250 * time.Millisecond

// The defaults of a [Config], for those who fill one in.
const (
	DefaultPacks      = "packs"
	DefaultData       = ".sluice"
	DefaultListen     = ":8080"
	DefaultAdmin      = "127.0.0.1:8081"
	DefaultNATSListen = "127.0.0.1:4222"
)

// Roles says which parts a process plays.
type Roles struct{ Ingest, Dispatch, Flowrunner bool }

// AllRoles is `sluice up`.
var AllRoles = Roles{true, true, true}

// Config is a process's settings. The command line's help explains them.
type Config struct {
	Roles Roles
	// NATS is a server's URL. If it is empty, one is embedded at NATSListen.
	NATS, NATSListen string
	Data, Secrets    string
	Listen, Admin    string
	PublicURL        string
	// Packs, if set, is a folder to apply, and to apply again when it changes.
	Packs       string
	Layout      streams.Layout
	Concurrency int
	// MaxMemory bounds a dispatcher's memory, in bytes. Zero is the default.
	MaxMemory int64
	// Flows serves external flows in this process.
	Flows map[flowrpc.Flow]pipeline.FlowInvoker
	Log   *slog.Logger
}

// CheckPublicURL refuses a [Config.PublicURL] to which no path can be added.
func CheckPublicURL(address string) error {
	if u, err := url.Parse(address); address != "" && (err != nil || u.Host == "" || u.RawQuery != "") {
		return fmt.Errorf("the public URL must be like https://hooks.example.com, not %q", address)
	}
	return nil
}

// An App is a running process.
type App struct {
	// Webhooks and Admin are the addresses listened on; nil if there is none.
	Webhooks, Admin net.Addr
	// NATSURL may hold a password.
	NATSURL string
	// ConsoleToken opens the console.
	ConsoleToken *console.Token

	cfg       Config
	name      string // among its role's replicas
	secrets   secret.Source
	store     *streams.Store
	packs     *inforce.Packs
	folder    *install.Folder // nil unless Config.Packs is set
	freeSpace func() int64    // nil unless NATS is embedded
	observer  *observer

	running atomic.Bool
	checks  []func() error
	closers []func()
	close   sync.Once
}

// Start returns once the roles are at work. ctx bounds the start alone.
func Start(ctx context.Context, cfg Config) (_ *App, err error) {
	cfg.MaxMemory = cmp.Or(cfg.MaxMemory, streams.DefaultMaxMemory)
	host, _ := os.Hostname() // it only makes the name easier to read
	a := &App{
		cfg: cfg, secrets: secret.Source{Dir: cfg.Secrets},
		name: host + "-" + strings.ToLower(rand.Text()[:8]),
	}
	defer func() {
		if err != nil {
			a.Close()
		}
	}()
	// What fails quickly comes first.
	if cfg.MaxMemory < streams.MinMaxMemory {
		return nil, fmt.Errorf("max-memory is %d bytes: it must be %d MiB or more", cfg.MaxMemory, streams.MinMaxMemory>>20)
	}
	if err := CheckPublicURL(cfg.PublicURL); err != nil {
		return nil, err
	}
	if err := a.openFolder(); err != nil {
		return nil, err
	}
	if err := a.lockData(); err != nil {
		return nil, err
	}
	if err := a.startObserver(ctx); err != nil {
		return nil, err
	}
	var webhooks net.Listener
	if cfg.Roles.Ingest {
		if webhooks, err = a.listen(ctx, cfg.Listen, "--listen"); err != nil {
			return nil, err
		}
		a.Webhooks = webhooks.Addr()
	}
	admin, err := a.startAdmin(ctx)
	if err != nil {
		return nil, err
	}
	if err := a.outlastOutage(ctx, func() error { return a.startRoles(ctx, webhooks) }); err != nil {
		return nil, err
	}
	a.completeAdmin(admin)
	a.running.Store(true)
	return a, nil
}

// startRoles starts all that needs NATS.
func (a *App) startRoles(ctx context.Context, webhooks net.Listener) (err error) {
	if err := a.openStore(ctx); err != nil {
		return err
	}
	if err := a.startPacks(ctx); err != nil {
		return err
	}
	a.background(a.store.Gate().Run)

	firstRunner := len(a.closers)
	if a.cfg.Roles.Flowrunner {
		err = a.startFlowrunner()
	}
	if a.cfg.Roles.Dispatch && err == nil {
		err = a.startDispatch(ctx)
	} else if err == nil {
		err = a.startResponder(a.newResponder(nil))
	}
	if err != nil {
		return err
	}
	firstIngest := len(a.closers)
	if a.cfg.Roles.Ingest {
		a.startIngest(webhooks)
	}
	// Parts stop in the reverse order. Ingest starts last, since its listener
	// cannot be used twice, but it also stops last: runs may take long to finish
	// their steps, and some vendors never send a refused webhook again.
	a.closers = slices.Concat(a.closers[:firstRunner], a.closers[firstIngest:], a.closers[firstRunner:firstIngest])
	return nil
}

// outlastOutage undoes start and calls it again for as long as NATS is away or
// has no leader, since a process is most often restarted when that is so. In
// the end it gives up, as the address may be wrong.
func (a *App) outlastOutage(ctx context.Context, start func() error) error {
	giveUp, kept := time.Now().Add(startPatience), len(a.closers)
	for first := true; ; first = false {
		err := start()
		// Someone at a terminal has more likely mistyped the address.
		mistyped := first && a.cfg.Roles == AllRoles && errors.Is(err, nats.ErrNoServers)
		if mistyped || !streams.IsOutage(err) || ctx.Err() != nil || time.Now().After(giveUp) {
			return err
		}
		if first {
			a.cfg.Log.Warn("waiting for NATS", "error", err, "giveUpAfter", startPatience)
		}
		a.checks = nil
		a.closeDownTo(kept)
		if !concur.Sleep(ctx, startAgainAfter) {
			return err
		}
	}
}

// Close finishes or hands over the work in hand, and stops.
func (a *App) Close() {
	a.close.Do(func() {
		a.running.Store(false)
		if a.store != nil {
			// Otherwise each part would sit out a time limit of its own to flush.
			defer closeOnceLost(a.store.Conn())()
		}
		a.closeDownTo(0)
	})
}

// closeDownTo closes all but the first n things that were started.
func (a *App) closeDownTo(n int) {
	for _, closer := range slices.Backward(a.closers[n:]) {
		closer()
	}
	a.closers = a.closers[:n]
}

// Ready returns nil if the process can do its work now, and else why not.
func (a *App) Ready() error {
	if !a.running.Load() {
		return errors.New("starting or stopping")
	}
	if !a.store.Conn().IsConnected() {
		return errors.New("not connected to NATS")
	}
	for _, check := range a.checks {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (a *App) onClose(closer func()) { a.closers = append(a.closers, closer) }

// background runs work until its turn comes in Close, which waits for it.
func (a *App) background(work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var done sync.WaitGroup
	done.Go(func() { work(ctx) })
	a.onClose(func() {
		cancel()
		done.Wait()
	})
}

func (a *App) listen(ctx context.Context, address, flag string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with %s", err, flag)
	}
	a.onClose(func() { _ = listener.Close() }) // its server may have closed it
	return listener, nil
}

type httpServer interface {
	Serve(net.Listener) error
	Shutdown(context.Context) error
}

// serve serves HTTP until its turn comes in Close, and then lets requests end.
func (a *App) serve(server httpServer, listener net.Listener) {
	a.background(func(ctx context.Context) {
		var serving sync.WaitGroup
		defer serving.Wait()
		serving.Go(func() {
			if err := server.Serve(listener); ctx.Err() == nil {
				a.cfg.Log.Error("stopped serving HTTP", "address", listener.Addr(), "error", err)
			}
		})
		<-ctx.Done()
		draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainFor)
		defer cancel()
		_ = server.Shutdown(draining) // a straggler's events are not stored, and it is told so
		_ = listener.Close()          // in case Serve had not begun
	})
}

// LocalURL returns the URL by which this machine reaches a listener.
func LocalURL(addr net.Addr) string {
	host, port, _ := net.SplitHostPort(addr.String()) // a TCP address always splits
	if net.ParseIP(host).IsUnspecified() {
		host = "localhost"
	}
	return "http://" + net.JoinHostPort(host, port)
}
