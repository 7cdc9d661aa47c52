package app

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"
)

// drainFor is how long HTTP requests may go on once a process is to stop. Runs
// have no such limit: each ends with the step that it is in.
const drainFor = 10 * time.Second

// listen opens the port that a flag names. The caller closes it, unless [serve] has.
func listen(ctx context.Context, address, flag string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with %s", err, flag)
	}
	return listener, nil
}

type httpServer interface {
	Serve(net.Listener) error
	Shutdown(context.Context) error
}

// serve serves HTTP until ctx ends, and then lets requests end.
func serve(ctx context.Context, server httpServer, listener net.Listener, log *slog.Logger) {
	var serving sync.WaitGroup
	defer serving.Wait()
	serving.Go(func() {
		err := server.Serve(listener)
		if ctx.Err() == nil {
			log.Error("stopped serving HTTP", "address", listener.Addr(), "error", err)
		}
	})
	<-ctx.Done()
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainFor)
	defer cancel()
	_ = server.Shutdown(draining) // a straggler's events are not stored, and it is told so
	_ = listener.Close()          // in case Serve had not begun
}

// LocalURL returns the URL by which this machine reaches a listener.
func LocalURL(addr net.Addr) string {
	host, port, _ := net.SplitHostPort(addr.String()) // a TCP address always splits
	if net.ParseIP(host).IsUnspecified() {
		host = "localhost"
	}
	return "http://" + net.JoinHostPort(host, port)
}
