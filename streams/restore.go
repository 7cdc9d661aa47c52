package streams

import (
	"archive/zip"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/pipeline"
)

// Restore makes a store from what [Store.Backup] wrote, on a server that has
// none. Replicas of 0 is 3 on a cluster, else 1. No role may start until it
// returns. If it fails, it removes what it made.
func Restore(ctx context.Context, nc *nats.Conn, archive *zip.Reader, replicas int, meter Meter, log *slog.Logger) (_ Contents, err error) {
	m, err := readManifest(archive)
	if err != nil {
		return Contents{}, err
	}
	m.Layout.Replicas = cmp.Or(replicas, defaultReplicas(nc))
	js, err := jetstream.New(nc)
	if err != nil {
		return Contents{}, err
	}
	names := m.Layout.allStreams()
	for _, name := range names {
		if _, err := js.Stream(ctx, name); err == nil {
			return Contents{}, fmt.Errorf("the store already has %s: restore to a new data folder, or to a server with no Sluice streams", name)
		} else if !errors.Is(err, jetstream.ErrStreamNotFound) {
			return Contents{}, openError(err)
		}
	}
	defer func() {
		for i := 0; err != nil && i < len(names); i++ {
			_ = js.DeleteStream(context.WithoutCancel(ctx), names[i]) // the next restore names any that stays
		}
	}()

	for i, stream := range backedUp {
		meter(stream, i, len(backedUp)+1)
		info := m.Streams[stream]
		info.Config.Name, info.Config.Replicas = stream, m.Layout.Replicas
		file, err := archive.Open(streamFile(stream))
		if err == nil {
			err = errors.Join((&Store{js: js}).restoreSnapshot(ctx, info, file), file.Close())
		}
		if err != nil {
			return Contents{}, fmt.Errorf("restore %s: %w", stream, err)
		}
	}
	meter("waiting work", len(backedUp), len(backedUp)+1)
	s, err := Create(ctx, nc, m.Layout, log)
	if err != nil {
		return Contents{}, err
	}
	return m.Contents, s.restoreState(ctx, archive, m)
}

// allStreams includes those behind the buckets.
func (l Layout) allStreams() []string {
	var names []string
	for _, config := range l.streams() {
		names = append(names, config.Name)
	}
	return append(names, blobsStream, "OBJ_"+transitBucket, packsStream, "KV_"+quotaBucket, "KV_"+accountsBucket, "KV_"+stateBucket)
}

// readManifest first reads every file, so that damage shows before anything is made.
func readManifest(archive *zip.Reader) (*manifest, error) {
	for _, entry := range archive.File {
		file, err := entry.Open()
		if err == nil {
			_, err = io.Copy(io.Discard, file) //nolint:gosec // nothing is kept
			err = errors.Join(err, file.Close())
		}
		if err != nil {
			return nil, fmt.Errorf("the backup is damaged in %s: %w", entry.Name, err)
		}
	}
	data, err := fs.ReadFile(archive, manifestFile)
	if err != nil {
		return nil, fmt.Errorf("this is not a backup of Sluice: %w", err)
	}
	var m manifest
	err = json.Unmarshal(data, &m)
	return &m, cmp.Or(pipeline.CheckVersion("the backup", m.Version, backupVersion), err, m.Layout.check())
}

func (s *Store) restoreState(ctx context.Context, archive *zip.Reader, m *manifest) error {
	for partition := range s.layout.Partitions {
		data, err := fs.ReadFile(archive, journalFile(partition))
		if err != nil {
			return err
		}
		c, err := decodeCheckpoint(data)
		if err != nil {
			return err
		}
		if _, err := (&journal{store: s, subject: partitionSubject(waitingPrefix, partition)}).append(ctx, c); err != nil {
			return err
		}
	}
	for _, bucket := range s.backedUpBuckets() {
		for key, value := range m.Buckets[bucket.Bucket()] {
			if _, err := bucket.Put(ctx, key, value); err != nil {
				return fmt.Errorf("restore %s: %w", bucket.Bucket(), err)
			}
		}
	}
	return s.putState(ctx, pausesKey, m.Pauses)
}
