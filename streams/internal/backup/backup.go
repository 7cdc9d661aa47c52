// Package backup copies a whole store to a zip file, and makes a store from one.
package backup

import (
	"archive/zip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/loop"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/janitor"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/journal"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/state"
)

const (
	backupVersion = 1
	manifestFile  = "sluice-backup.json"
)

// backedUp is the order in which streams are copied, after the journals. Work
// is written to its next place before it leaves the last, so the copy of a
// stream that is later in this order has whatever an earlier one lost meanwhile.
// The index of repeats comes before the events, so it knows none that they lack.
var backedUp = []string{
	layout.Inbox, layout.Kept, layout.Notes, layout.DLQ, layout.Repeats, layout.Events, layout.Blobs,
}

// A manifest is a backup's small parts. Rosters and the janitor's figures are
// left out: they describe running processes, and a later moment than the journals.
type manifest struct {
	Version int                          `json:"v"`
	Layout  layout.Layout                `json:"layout"`
	Pauses  []pipeline.Pause             `json:"pauses,omitempty"`
	Tasks   map[string][]byte            `json:"tasks,omitempty"`
	Buckets map[string]map[string][]byte `json:"buckets"`
	Streams map[string]snapshotInfo      `json:"streams"`
	Contents
}

// Contents says what a backup holds.
type Contents struct {
	// Taken is when it began. It has every event that was accepted by then.
	Taken      time.Time `json:"taken"`
	Events     uint64    `json:"events"`
	Unfinished int       `json:"unfinished"`
	Letters    uint64    `json:"letters"`
	Packs      int       `json:"packs"`
}

// A Meter is told how many steps of a total are done, and what the next is.
type Meter func(step string, done, total int)

func journalFile(partition int) string { return "journals/" + strconv.Itoa(partition) }
func streamFile(stream string) string  { return "streams/" + stream }

// A Store is the parts of an open store that a backup copies or fills.
type Store struct {
	Client *jet.Client
	Layout layout.Layout
	State  *state.Bucket
	Loops  *loop.Monitor
	// Buckets are copied key by key.
	Buckets []jetstream.KeyValue
}

// Write writes the whole store as a zip file, while Sluice may be running.
func (s Store) Write(ctx context.Context, w io.Writer, meter Meter) (Contents, error) {
	m := manifest{Version: backupVersion, Layout: s.Layout, Streams: map[string]snapshotInfo{}}
	m.Taken = time.Now()
	release, err := janitor.Hold(ctx, s.Client, s.State, s.Loops)
	if err != nil {
		return Contents{}, err
	}
	defer release()
	events, err := s.Client.Stream(layout.Events).Info(ctx)
	if err != nil {
		return Contents{}, err
	}
	// Tasks come first, so that no cursor is ahead of the work that it stands for.
	m.Tasks, err = s.State.Tasks().All(ctx)
	if err != nil {
		return Contents{}, fmt.Errorf("copy the tasks: %w", err)
	}
	archive := zip.NewWriter(w)
	meter("waiting work", 0, len(backedUp)+1)
	if m.Unfinished, err = s.backUpJournals(ctx, archive); err != nil {
		return Contents{}, err
	}
	for i, stream := range backedUp {
		meter(stream, i+1, len(backedUp)+1)
		// The server has compressed it.
		header := &zip.FileHeader{Name: streamFile(stream), Method: zip.Store, Modified: m.Taken}
		file, err := archive.CreateHeader(header)
		if err == nil {
			m.Streams[stream], err = snapshot(ctx, s.Client, stream, file)
		}
		if stream == layout.Repeats && errors.Is(err, jetstream.ErrStreamNotFound) {
			delete(m.Streams, stream) // the store is still that of release 0.1.0
		} else if err != nil {
			return Contents{}, fmt.Errorf("copy %s: %w", stream, err)
		}
	}
	if after, err := s.Client.Stream(layout.Events).Info(ctx); err != nil {
		return Contents{}, err
	} else if events.State.Msgs > 0 && after.State.FirstSeq != events.State.FirstSeq {
		return Contents{}, errors.New("the oldest events were removed during the backup: take it again")
	}
	if m.Pauses, err = s.State.Pauses().List(ctx); err != nil {
		return Contents{}, err
	}
	if m.Buckets, err = s.readBuckets(ctx); err != nil {
		return Contents{}, err
	}
	m.Events, m.Letters = m.Streams[layout.Events].State.Msgs, m.Streams[layout.DLQ].State.Msgs
	m.Packs = len(m.Buckets[layout.PacksBucket])
	file, err := archive.Create(manifestFile)
	if err != nil {
		return Contents{}, err
	}
	return m.Contents, errors.Join(json.NewEncoder(file).Encode(m), archive.Close())
}

// backUpJournals reads each journal as a new holder would. A snapshot of their
// stream could miss a checkpoint that replaced the others meanwhile.
func (s Store) backUpJournals(ctx context.Context, archive *zip.Writer) (unfinished int, err error) {
	for partition := range s.Layout.Partitions {
		recovered, err := journal.Of(s.Client, partition).Read(ctx)
		if err != nil {
			return 0, err
		}
		c := &journal.Checkpoint{
			Cursor: recovered.Cursor, CursorStored: recovered.CursorStored, Snapshot: true, Released: true,
		}
		for _, r := range recovered.InOrder() {
			c.Park(r.Item, r.State, r.Kept)
		}
		data, err := c.Encode()
		if err != nil {
			return 0, err
		}
		file, err := archive.Create(journalFile(partition))
		if err != nil {
			return 0, err
		}
		if _, err := file.Write(data); err != nil {
			return 0, err
		}
		unfinished += len(c.Parked)
	}
	return unfinished, nil
}

// readBuckets reads key by key, since a snapshot would miss one that changed meanwhile.
func (s Store) readBuckets(ctx context.Context) (map[string]map[string][]byte, error) {
	buckets := map[string]map[string][]byte{}
	for _, bucket := range s.Buckets {
		keys, err := bucket.Keys(ctx)
		if err != nil && !errors.Is(err, jetstream.ErrNoKeysFound) {
			return nil, fmt.Errorf("copy %s: %w", bucket.Bucket(), err)
		}
		values := map[string][]byte{}
		for _, key := range keys {
			if entry, err := bucket.Get(ctx, key); err == nil {
				values[key] = entry.Value()
			} else if !errors.Is(err, jetstream.ErrKeyNotFound) {
				return nil, fmt.Errorf("copy %s: %w", bucket.Bucket(), err)
			}
		}
		buckets[bucket.Bucket()] = values
	}
	return buckets, nil
}
