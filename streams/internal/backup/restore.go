package backup

import (
	"archive/zip"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/journal"
	"github.com/sluice/sluice/streams/internal/layout"
)

// A Creator makes what a store still lacks, and opens it.
type Creator func(context.Context, layout.Layout) (Store, error)

// Restore makes a store from what [Store.Write] wrote, on a server that has
// none. Replicas of 0 is 3 on a cluster, else 1. No role may start until it
// returns. If it fails, it removes what it made.
func Restore(
	ctx context.Context, client *jet.Client, archive *zip.Reader, replicas int, meter Meter, create Creator,
) (_ Contents, err error) {
	m, err := readManifest(archive)
	if err != nil {
		return Contents{}, err
	}
	m.Layout.Replicas = cmp.Or(replicas, layout.Default(client.Conn()).Replicas)
	js, names := client.JetStream(), layout.AllStreams()
	for _, name := range names {
		if _, err := js.Stream(ctx, name); err == nil {
			return Contents{}, fmt.Errorf("the store already has %s: "+
				"restore to a new data folder, or to a server with no Sluice streams", name)
		} else if !errors.Is(err, jetstream.ErrStreamNotFound) {
			return Contents{}, fmt.Errorf("look up %s: %w", name, err)
		}
	}
	defer func() {
		for i := 0; err != nil && i < len(names); i++ {
			_ = js.DeleteStream(context.WithoutCancel(ctx), names[i]) // the next restore names any that stays
		}
	}()

	for i, stream := range backedUp {
		meter(stream, i, len(backedUp)+1)
		info, copied := m.Streams[stream]
		if !copied && stream == layout.Repeats {
			continue // it is rebuilt from the events
		}
		info.Config.Name, info.Config.Replicas = stream, m.Layout.Replicas
		info.Config.Duplicates = 0 // the server may allow no more than its default
		file, err := archive.Open(streamFile(stream))
		if err == nil {
			err = errors.Join(restoreSnapshot(ctx, client, info, file), file.Close())
		}
		if err != nil {
			return Contents{}, fmt.Errorf("restore %s: %w", stream, jet.NameLimit(err))
		}
	}
	meter("waiting work", len(backedUp), len(backedUp)+1)
	s, err := create(ctx, m.Layout)
	if err != nil {
		return Contents{}, err
	}
	return m.Contents, s.restoreState(ctx, archive, m)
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
	return &m, cmp.Or(pipeline.CheckVersion("the backup", m.Version, backupVersion), err, m.Layout.Check())
}

func (s Store) restoreState(ctx context.Context, archive *zip.Reader, m *manifest) error {
	for partition := range s.Layout.Partitions {
		data, err := fs.ReadFile(archive, journalFile(partition))
		if err != nil {
			return err
		}
		c, err := journal.Decode(data)
		if err != nil {
			return err
		}
		if _, err := journal.Of(s.Client, partition).Append(ctx, c); err != nil {
			return err
		}
	}
	for _, bucket := range s.Buckets {
		for key, value := range m.Buckets[bucket.Bucket()] {
			if _, err := bucket.Put(ctx, key, value); err != nil {
				return fmt.Errorf("restore %s: %w", bucket.Bucket(), err)
			}
		}
	}
	for key, value := range m.Tasks {
		if _, err := s.State.Tasks().Swap(ctx, key, value, 0); err != nil {
			return fmt.Errorf("restore the tasks: %w", err)
		}
	}
	for _, pause := range m.Pauses {
		if _, err := s.State.Pauses().Set(ctx, pause, true); err != nil {
			return err
		}
	}
	return nil
}
