package streams

import (
	"archive/zip"
	"context"
	"io"
	"log/slog"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/streams/internal/backup"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/setup"
)

// Backup writes the whole store as a zip file, while Sluice may be running.
func (s *Store) Backup(ctx context.Context, w io.Writer, meter Meter) (Contents, error) {
	return backupParts(s).Write(ctx, w, meter)
}

// Restore makes a store from what [Store.Backup] wrote, on a server that has
// none. Replicas of 0 is 3 on a cluster, else 1. No role may start until it
// returns. If it fails, it removes what it made.
func Restore(
	ctx context.Context, nc *nats.Conn, archive *zip.Reader, replicas int, meter Meter, log *slog.Logger,
) (Contents, error) {
	client, err := jet.New(nc)
	if err != nil {
		return Contents{}, err
	}
	create := func(ctx context.Context, want Layout) (backup.Store, error) {
		s, err := openAfter(ctx, nc, log, func(c *jet.Client) error { return setup.Complete(ctx, c, log, want) })
		if err != nil {
			return backup.Store{}, err
		}
		return backupParts(s), nil
	}
	return backup.Restore(ctx, client, archive, replicas, meter, create)
}

func backupParts(s *Store) backup.Store {
	return backup.Store{
		Client: s.client, Layout: s.layout, State: s.state, Loops: s.loops,
		Buckets: []jetstream.KeyValue{s.packs, s.accounts, s.quota},
	}
}
