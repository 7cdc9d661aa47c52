package streams

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/pipeline"
)

// Streams and buckets.
const (
	inboxStream   = "SLUICE_INBOX"   // frames and producers' messages, until they are split
	eventsStream  = "SLUICE_EVENTS"  // one QueueEnvelope a message; also the history
	waitingStream = "SLUICE_WAITING" // each partition's journal of unfinished work
	keptStream    = "SLUICE_KEPT"    // unfinished events that have outlived the history
	notesStream   = "SLUICE_NOTES"   // outcomes other than plain success
	dlqStream     = "SLUICE_DLQ"

	packsBucket    = "SLUICE_PACKS"
	stateBucket    = "SLUICE_STATE"
	quotaBucket    = "SLUICE_QUOTA"
	accountsBucket = "SLUICE_ACCOUNTS"
	blobsBucket    = "SLUICE_BLOBS"
	transitBucket  = "SLUICE_TRANSIT"
)

// Subjects. Those that end in a dot take a namespace or a partition.
const (
	producerPrefix = "sluice.in."
	frameSubject   = "sluice.frame"
	eventPrefix    = "sluice.event."
	waitingPrefix  = "sluice.waiting."
	keptPrefix     = "sluice.kept."
	notePrefix     = "sluice.note."
	indexPrefix    = "sluice.index."
	dlqPrefix      = "sluice.dlq."
)

// Defaults and bounds of a [Layout].
const (
	DefaultPartitions = 12 // divides evenly among 1, 2, 3, 4 or 6 dispatchers

	defaultRetain   = 7 * 24 * time.Hour
	defaultMaxStore = 10 << 30
	maxPartitions   = 256
	minMaxStore     = 64 << 20
)

// Repeats are known for repeatWindow or the newest repeatMemory events,
// whichever is less.
const (
	repeatWindow = 72 * time.Hour
	repeatMemory = 2_000_000
)

// A Layout is the shape of a store. A zero field keeps what the store has, or
// takes the default in a new one.
type Layout struct {
	// Partitions bounds how many dispatchers can share the work. It is fixed
	// when the store is made.
	Partitions int `json:"partitions"`
	// Replicas defaults to 3 on a cluster, else 1.
	Replicas int `json:"replicas"`
	// Retain is how long finished events are kept, room permitting.
	Retain time.Duration `json:"retain"`
	// MaxStore is about how many bytes one replica may hold.
	MaxStore int64 `json:"maxStore"`
}

func (l Layout) or(fallback Layout) Layout {
	return Layout{
		Partitions: cmp.Or(l.Partitions, fallback.Partitions),
		Replicas:   cmp.Or(l.Replicas, fallback.Replicas),
		Retain:     cmp.Or(l.Retain, fallback.Retain),
		MaxStore:   cmp.Or(l.MaxStore, fallback.MaxStore),
	}
}

func (l Layout) check() error {
	switch {
	case l.Partitions < 1 || l.Partitions > maxPartitions:
		return fmt.Errorf("partitions is %d: it must be from 1 to %d", l.Partitions, maxPartitions)
	case l.Retain < time.Second:
		return fmt.Errorf("retain is %v: it must be 1s or more", l.Retain)
	case l.MaxStore < minMaxStore:
		return fmt.Errorf("max-store is %d bytes: it must be %d MiB or more", l.MaxStore, minMaxStore>>20)
	}
	return nil
}

// The store is cut three ways. Only the first two are caps that the server
// enforces: work must always be able to wait or die, or a full store could
// never drain.
func (l Layout) inboxBytes() int64   { return l.MaxStore / 10 }
func (l Layout) eventsBytes() int64  { return l.MaxStore / 2 }
func (l Layout) backlogBytes() int64 { return l.MaxStore - l.inboxBytes() - l.eventsBytes() }

// PartitionOf returns the partition that holds an object's events.
func (l Layout) PartitionOf(object pipeline.Digest) int {
	return int(binary.BigEndian.Uint32(object[:])) % l.Partitions
}

// PartitionsOf returns the partitions of some objects, each once.
func (l Layout) PartitionsOf(objects ...pipeline.Digest) []int {
	partitions := make([]int, len(objects))
	for i, object := range objects {
		partitions[i] = l.PartitionOf(object)
	}
	slices.Sort(partitions)
	return slices.Compact(partitions)
}

func partitionSubject(prefix string, partition int) string { return prefix + strconv.Itoa(partition) }

func (l Layout) streams() []jetstream.StreamConfig {
	configs := []jetstream.StreamConfig{{
		Name: eventsStream, Description: "Events, one QueueEnvelope each",
		Subjects: []string{eventPrefix + "*"}, MaxBytes: l.eventsBytes(), Duplicates: repeatWindow,
	}, {
		Name: waitingStream, Description: "Each partition's journal of unfinished work",
		Subjects: []string{waitingPrefix + "*"}, AllowRollup: true,
	}, {
		Name: keptStream, Description: "Unfinished events that have outlived the history",
		Subjects: []string{keptPrefix + "*"},
	}, {
		Name: notesStream, Description: "Outcomes other than plain success, sync state, and the index of objects",
		Subjects: []string{notePrefix + "*", indexPrefix + "*"},
	}, {
		Name: dlqStream, Description: "Dead letters",
		Subjects: []string{dlqPrefix + "*"}, Duplicates: time.Hour,
	}, {
		Name: inboxStream, Description: "Accepted input that is not yet split into events",
		Subjects: []string{frameSubject, producerPrefix + ">"}, MaxBytes: l.inboxBytes(),
		// A duplicate window here would take one namespace's Nats-Msg-Id for a
		// repeat of another's. The server lets only a stream with a source go
		// without one, so this has a source that matches nothing.
		Sources: []*jetstream.StreamSource{{Name: keptStream, FilterSubject: "sluice.nothing"}},
	}}
	for i := range configs {
		c := &configs[i]
		c.Replicas, c.Discard = l.Replicas, jetstream.DiscardNew
		c.AllowDirect, c.AllowAtomicPublish, c.AllowBatchPublish = true, true, true
	}
	return configs
}
