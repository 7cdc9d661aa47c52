package layout

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// quotaTTL runs from a key's last write. It outlasts the longest window that a
// pack may state, and the longest hold. A TTL for each key would not do, since
// a compare-and-swap drops it.
const quotaTTL = 32 * 24 * time.Hour

// retryWindow is how long the server knows a write that is tried again.
const retryWindow = 2 * time.Minute

// maxInput bounds a producer's message on a server that takes larger ones. It
// could not send those back, since it drops a client that is 64 MiB behind.
const maxInput = 32 << 20

func (l Layout) streams() []jetstream.StreamConfig {
	configs := []jetstream.StreamConfig{{
		Name: Events, Description: "Events, one QueueEnvelope each",
		Subjects: []string{EventPrefix + "*"}, MaxBytes: l.EventsBytes(), Duplicates: retryWindow,
	}, {
		Name: Repeats, Description: "Fingerprints of the events' ids, by which repeats are dropped",
		Subjects: []string{RepeatsPrefix + "*"},
	}, {
		Name: Waiting, Description: "Each partition's journal of unfinished work",
		Subjects: []string{WaitingPrefix + "*"}, AllowRollup: true,
	}, {
		Name: Kept, Description: "Unfinished events that have outlived the history",
		Subjects: []string{KeptPrefix + "*"},
	}, {
		Name: Notes, Description: "Outcomes other than plain success, sync state, and the index of objects",
		Subjects: []string{NotePrefix + "*", IndexPrefix + "*"},
	}, {
		Name: DLQ, Description: "Dead letters",
		Subjects: []string{DLQPrefix + "*"}, Duplicates: time.Hour,
	}, {
		Name: Inbox, Description: "Accepted input that is not yet split into events",
		Subjects: []string{FrameSubject, ProducerPrefix + ">"}, MaxBytes: l.InboxBytes(), MaxMsgSize: maxInput,
		// A duplicate window here would take one namespace's Nats-Msg-Id for a
		// repeat of another's. The server lets only a stream with a source go
		// without one, so this has a source that matches nothing.
		Sources: []*jetstream.StreamSource{{Name: Kept, FilterSubject: "sluice.nothing"}},
	}}
	for i := range configs {
		c := &configs[i]
		c.Replicas, c.Discard = l.Replicas, jetstream.DiscardNew
		c.AllowDirect, c.AllowAtomicPublish, c.AllowBatchPublish = true, true, true
	}
	return configs
}

// AllStreams names every stream of a store, with those behind the buckets.
func AllStreams() []string {
	return []string{
		Events, Repeats, Waiting, Kept, Notes, DLQ, Inbox, Blobs, "OBJ_" + TransitBucket,
		"KV_" + PacksBucket, "KV_" + QuotaBucket, "KV_" + AccountsBucket, "KV_" + StateBucket,
	}
}

// Declare makes the streams and buckets, or brings their settings in line with l.
func (l Layout) Declare(ctx context.Context, js jetstream.JetStream) error {
	for _, config := range l.streams() {
		if _, err := js.CreateOrUpdateStream(ctx, config); err != nil {
			return fmt.Errorf("stream %s: %w", config.Name, err)
		}
	}
	for name, ttl := range map[string]time.Duration{BlobsBucket: 0, TransitBucket: time.Hour} {
		config := jetstream.ObjectStoreConfig{Bucket: name, TTL: ttl, Replicas: l.Replicas}
		if _, err := js.CreateOrUpdateObjectStore(ctx, config); err != nil {
			return fmt.Errorf("bucket %s: %w", name, err)
		}
	}
	for _, name := range []string{PacksBucket, QuotaBucket, AccountsBucket, StateBucket} {
		config := jetstream.KeyValueConfig{Bucket: name, Replicas: l.Replicas}
		if name == QuotaBucket {
			config.TTL = quotaTTL
		}
		if _, err := js.CreateOrUpdateKeyValue(ctx, config); err != nil {
			return fmt.Errorf("bucket %s: %w", name, err)
		}
	}
	return nil
}
