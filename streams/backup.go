package streams

import (
	"archive/zip"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/pipeline"
)

const (
	backupVersion = 1
	manifestFile  = "sluice-backup.json"

	// While a backup renews holdKey, the janitor removes nothing.
	holdKey             = "backup"
	holdFor, renewHolds = 30 * time.Second, 5 * time.Second
)

// backedUp is the order in which streams are copied, after the journals. Work
// is written to its next place before it leaves the last, so the copy of a
// stream that is later in this order has whatever an earlier one lost meanwhile.
var backedUp = []string{inboxStream, keptStream, notesStream, dlqStream, eventsStream, blobsStream}

// A manifest is a backup's small parts. Rosters and the janitor's figures are
// left out: they describe running processes, and a later moment than the journals.
type manifest struct {
	Version int                          `json:"v"`
	Layout  Layout                       `json:"layout"`
	Pauses  []pipeline.Pause             `json:"pauses,omitempty"`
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

func (s *Store) backedUpBuckets() []jetstream.KeyValue {
	return []jetstream.KeyValue{s.packs, s.accounts, s.quota}
}

// Backup writes the whole store as a zip file, while Sluice may be running.
func (s *Store) Backup(ctx context.Context, w io.Writer, meter Meter) (Contents, error) {
	m := manifest{Version: backupVersion, Layout: s.layout, Streams: map[string]snapshotInfo{}, Contents: Contents{Taken: time.Now()}}
	release, err := s.holdJanitor(ctx)
	if err != nil {
		return Contents{}, err
	}
	defer release()
	events, err := s.streamInfo(ctx, eventsStream)
	if err != nil {
		return Contents{}, err
	}
	archive := zip.NewWriter(w)
	meter("waiting work", 0, len(backedUp)+1)
	if m.Unfinished, err = s.backUpJournals(ctx, archive); err != nil {
		return Contents{}, err
	}
	for i, stream := range backedUp {
		meter(stream, i+1, len(backedUp)+1)
		// The server has compressed it.
		file, err := archive.CreateHeader(&zip.FileHeader{Name: streamFile(stream), Method: zip.Store, Modified: m.Taken})
		if err == nil {
			m.Streams[stream], err = s.snapshot(ctx, stream, file)
		}
		if err != nil {
			return Contents{}, fmt.Errorf("copy %s: %w", stream, err)
		}
	}
	if after, err := s.streamInfo(ctx, eventsStream); err != nil {
		return Contents{}, err
	} else if events.State.Msgs > 0 && after.State.FirstSeq != events.State.FirstSeq {
		return Contents{}, errors.New("the oldest events were removed during the backup: take it again")
	}
	if m.Pauses, err = s.Pauses(ctx); err != nil {
		return Contents{}, err
	}
	if m.Buckets, err = s.readBuckets(ctx); err != nil {
		return Contents{}, err
	}
	m.Events, m.Letters, m.Packs = m.Streams[eventsStream].State.Msgs, m.Streams[dlqStream].State.Msgs, len(m.Buckets[packsBucket])
	file, err := archive.Create(manifestFile)
	if err != nil {
		return Contents{}, err
	}
	return m.Contents, errors.Join(json.NewEncoder(file).Encode(m), archive.Close())
}

// backUpJournals reads each journal as a new holder would. A snapshot of their
// stream could miss a checkpoint that replaced the others meanwhile.
func (s *Store) backUpJournals(ctx context.Context, archive *zip.Writer) (unfinished int, err error) {
	for partition := range s.layout.Partitions {
		recovered, err := (&journal{store: s, subject: partitionSubject(waitingPrefix, partition)}).read(ctx)
		if err != nil {
			return 0, err
		}
		c := &checkpoint{Cursor: recovered.cursor, Snapshot: true, Released: true}
		for _, r := range recovered.items {
			c.park(r.item, r.entry)
		}
		data, err := c.encode()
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
func (s *Store) readBuckets(ctx context.Context) (map[string]map[string][]byte, error) {
	buckets := map[string]map[string][]byte{}
	for _, bucket := range s.backedUpBuckets() {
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

// holdJanitor keeps history and blobs in place until release is called.
func (s *Store) holdJanitor(ctx context.Context) (release func(), err error) {
	events, err := s.streamInfo(ctx, eventsStream)
	if err != nil {
		return nil, err
	}
	if held, err := s.held(ctx, events.TimeStamp); held || err != nil {
		return nil, cmp.Or(err, fmt.Errorf("another backup is under way, or was killed in the last %v", holdFor))
	}
	renew := func(ctx context.Context) error { return s.putState(ctx, holdKey, true) }
	if err := renew(ctx); err != nil {
		return nil, fmt.Errorf("hold the janitor: %w", err)
	}
	concur.Sleep(ctx, pollEvery) // for a round that is under way
	ctx, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() { s.loops.Every(ctx, renewHolds, "hold the janitor", renew) })
	return func() {
		cancel()
		renewing.Wait()
		_ = s.state.Delete(context.WithoutCancel(ctx), holdKey) // else it runs out
	}, nil
}

// held reports whether a backup is under way, by the server's clock alone.
func (s *Store) held(ctx context.Context, serverTime time.Time) (bool, error) {
	entry, err := s.state.Get(ctx, holdKey)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return false, nil
	}
	return err == nil && serverTime.Sub(entry.Created()) < holdFor, err
}
