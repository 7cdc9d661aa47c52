package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/concur"
)

// ErrListen says that an embedded server cannot have its address.
var ErrListen = errors.New("start NATS")

const (
	// embeddedUser is the one user of an embedded server.
	embeddedUser = "sluice"
	healEvery    = 2 * time.Second
	// With less than minFreeSpace on its disk, a server is not worth restarting.
	minFreeSpace = 16 << 20
)

// An Embedded is a NATS server inside this process. It flushes every write.
type Embedded struct {
	options *natsserver.Options
	log     *slog.Logger
	address *net.TCPAddr

	server  atomic.Pointer[natsserver.Server]
	stop    context.CancelFunc
	healing sync.WaitGroup
}

// EmbeddedConfig says where an embedded server lives.
type EmbeddedConfig struct {
	// Dir holds the streams. The caller must have it to itself.
	Dir string
	// Listen is a host and port. Port 0 picks a free one.
	Listen   string
	Password string
	// Offline is for a server that no role uses. It leaves flushing to Close.
	Offline bool
	Log     *slog.Logger
}

// StartEmbedded starts a server and waits until it takes connections.
func StartEmbedded(cfg EmbeddedConfig) (*Embedded, error) {
	// The server would report a taken port only after it had opened its files.
	probe, err := new(net.ListenConfig).Listen(context.Background(), "tcp", cfg.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrListen, err)
	}
	e := &Embedded{log: cfg.Log.With("part", "nats"), address: probe.Addr().(*net.TCPAddr)}
	if err := probe.Close(); err != nil {
		return nil, err
	}
	e.options = &natsserver.Options{
		ServerName: "sluice", Host: e.address.IP.String(), Port: e.address.Port, NoSigs: true,
		Username: embeddedUser, Password: cfg.Password,
		JetStream: true, StoreDir: cfg.Dir, SyncAlways: !cfg.Offline,
		// The janitor bounds the store. Left to itself the server would refuse
		// to start once the disk had less room than the streams may grow to.
		JetStreamMaxStore: 1 << 60, JetStreamMaxMemory: 1 << 30,
	}
	// Anybody may have taken the probe's port by now, so the server picks its own.
	if strings.HasSuffix(cfg.Listen, ":0") {
		e.options.Port = natsserver.RANDOM_PORT
	}
	if err := e.start(); err != nil {
		return nil, fmt.Errorf("start NATS: %w", err)
	}
	e.address.Port = e.server.Load().Addr().(*net.TCPAddr).Port
	e.options.Port = e.address.Port // for a restart
	var ctx context.Context
	ctx, e.stop = context.WithCancel(context.Background())
	e.healing.Go(func() { e.heal(ctx) })
	return e, nil
}

func (e *Embedded) start() error {
	srv, err := natsserver.NewServer(e.options.Clone())
	if err != nil {
		return err
	}
	log := &serverLog{log: e.log, fatal: make(chan error, 1)}
	srv.SetLogger(log, false, false)
	e.server.Store(srv)
	srv.Start()
	for !srv.ReadyForConnections(50 * time.Millisecond) {
		select {
		case err := <-log.fatal:
			e.shutDown()
			return err
		default:
		}
	}
	return nil
}

func (e *Embedded) shutDown() {
	e.server.Load().Shutdown()
	e.server.Load().WaitForShutdown()
}

// heal restarts the server once a disk that was full has room again. A stream
// that has failed one write takes no more until then.
func (e *Embedded) heal(ctx context.Context) {
	for waiting := false; concur.Sleep(ctx, healEvery); {
		fault := faultOf(e.server.Load())
		switch {
		case fault == "":
		case e.FreeSpace() < minFreeSpace:
			if !waiting {
				e.log.Error("the disk is full; input is refused until there is room", "folder", e.options.StoreDir)
			}
			waiting = true
		default:
			e.log.Warn("restarting the embedded server", "cause", fault)
			e.shutDown()
			if err := e.start(); err != nil {
				e.log.Error("cannot restart the embedded server", "error", err)
			}
			waiting = false
		}
	}
}

// faultOf returns what only a restart of srv can mend, or "". Its health check
// says more: a stream that is being made or deleted "could not be recovered".
func faultOf(srv *natsserver.Server) string {
	if !srv.Running() {
		return "it is not running"
	}
	for _, e := range srv.Healthz(&natsserver.HealthzOptions{Details: true}).Errors {
		if e.Type == natsserver.HealthzErrorJetStream || strings.Contains(e.Error, "write error") {
			return e.Error
		}
	}
	return ""
}

// Connect is like [ConnectEmbedded], through memory.
func (e *Embedded) Connect(name string, log *slog.Logger, more ...nats.Option) (*nats.Conn, error) {
	return connect(e.URL(), name, log, append(more, nats.InProcessServer(e)))
}

// InProcessConn implements [nats.InProcessConnProvider].
func (e *Embedded) InProcessConn() (net.Conn, error) { return e.server.Load().InProcessConn() }

// FreeSpace returns the bytes left on the server's disk, or 0 if it cannot tell.
func (e *Embedded) FreeSpace() int64 {
	var disk syscall.Statfs_t
	if syscall.Statfs(e.options.StoreDir, &disk) != nil {
		return 0
	}
	return int64(disk.Bavail * uint64(disk.Bsize))
}

// URL returns the server's address with its password, as `nats -s` takes it.
func (e *Embedded) URL() string {
	reachable := *e.address
	if reachable.IP.IsUnspecified() {
		reachable.IP = net.IPv4(127, 0, 0, 1)
	}
	return fmt.Sprintf("nats://%s:%s@%s", embeddedUser, e.options.Password, &reachable)
}

// Close stops the server and waits until its files are closed.
func (e *Embedded) Close() {
	e.stop()
	e.healing.Wait()
	e.shutDown()
	if !e.options.SyncAlways {
		syscall.Sync()
	}
}

// serverLog passes the server's troubles on, and turns its fatal ones into an
// error where the stock logger would exit the process.
type serverLog struct {
	log   *slog.Logger
	fatal chan error
}

func (l *serverLog) Fatalf(format string, args ...any) {
	concur.Offer(l.fatal, fmt.Errorf(format, args...))
}

func (l *serverLog) Errorf(format string, args ...any) { l.log.Error(fmt.Sprintf(format, args...)) }
func (l *serverLog) Warnf(format string, args ...any)  { l.log.Debug(fmt.Sprintf(format, args...)) }
func (*serverLog) Noticef(string, ...any)              {}
func (*serverLog) Debugf(string, ...any)               {}
func (*serverLog) Tracef(string, ...any)               {}
