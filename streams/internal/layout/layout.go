// Package layout names the store's streams, buckets and subjects, and gives
// their sizes and settings.
package layout

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/pipeline"
)

// Version is that of the streams' settings, and of what they may hold. Release
// 0.1.0 made version 1.
const Version = 2

// Streams and buckets.
const (
	Inbox   = "SLUICE_INBOX"   // frames and producers' messages, until they are split
	Events  = "SLUICE_EVENTS"  // one QueueEnvelope a message; also the history
	Repeats = "SLUICE_REPEATS" // pages of the index of repeats
	Waiting = "SLUICE_WAITING" // each partition's journal of unfinished work
	Kept    = "SLUICE_KEPT"    // unfinished events that have outlived the history
	Notes   = "SLUICE_NOTES"   // outcomes other than plain success
	DLQ     = "SLUICE_DLQ"

	PacksBucket    = "SLUICE_PACKS"
	StateBucket    = "SLUICE_STATE"
	QuotaBucket    = "SLUICE_QUOTA"
	AccountsBucket = "SLUICE_ACCOUNTS"
	BlobsBucket    = "SLUICE_BLOBS"
	TransitBucket  = "SLUICE_TRANSIT"

	Blobs = "OBJ_" + BlobsBucket // the stream behind that bucket
)

// Subjects. Those that end in a dot take a namespace or a partition.
const (
	ProducerPrefix = "sluice.in."
	FrameSubject   = "sluice.frame"
	EventPrefix    = "sluice.event."
	RepeatsPrefix  = "sluice.repeats."
	WaitingPrefix  = "sluice.waiting."
	KeptPrefix     = "sluice.kept."
	NotePrefix     = "sluice.note."
	IndexPrefix    = "sluice.index."
	DLQPrefix      = "sluice.dlq."

	// PressureSubject is in no stream. It tells who crowds the inbox.
	PressureSubject = "sluice.pressure"
)

// InboxConsumer is the durable consumer that the inbox is read through.
const InboxConsumer = "mover"

// Defaults and bounds of a [Layout].
const (
	DefaultPartitions = 12 // divides evenly among 1, 2, 3, 4 or 6 dispatchers

	defaultRetain   = 7 * 24 * time.Hour
	defaultMaxStore = 10 << 30
	maxPartitions   = 256
	MinMaxStore     = 64 << 20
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

// Default returns the layout of a new store on the server that nc is connected to.
func Default(nc *nats.Conn) Layout {
	l := Layout{Partitions: DefaultPartitions, Replicas: 1, Retain: defaultRetain, MaxStore: defaultMaxStore}
	if nc.ConnectedClusterName() != "" {
		l.Replicas = 3
	}
	return l
}

// Or returns l with fallback's values in its zero fields.
func (l Layout) Or(fallback Layout) Layout {
	return Layout{
		Partitions: cmp.Or(l.Partitions, fallback.Partitions),
		Replicas:   cmp.Or(l.Replicas, fallback.Replicas),
		Retain:     cmp.Or(l.Retain, fallback.Retain),
		MaxStore:   cmp.Or(l.MaxStore, fallback.MaxStore),
	}
}

// Check returns an error that names a field which is out of bounds.
func (l Layout) Check() error {
	switch {
	case l.Partitions < 1 || l.Partitions > maxPartitions:
		return fmt.Errorf("partitions is %d: it must be from 1 to %d", l.Partitions, maxPartitions)
	case l.Retain < time.Second:
		return fmt.Errorf("retain is %v: it must be 1s or more", l.Retain)
	case l.MaxStore < MinMaxStore:
		return fmt.Errorf("max-store is %d bytes: it must be %d MiB or more", l.MaxStore, MinMaxStore>>20)
	}
	return nil
}

// InboxBytes is the cap that the server puts on the inbox.
func (l Layout) InboxBytes() int64 { return l.MaxStore / 10 }

// EventsBytes is the cap that the server puts on the events.
func (l Layout) EventsBytes() int64 { return l.MaxStore / 2 }

// RepeatsBytes is the room for the index of repeats, which holds an id in 10
// bytes. Its bound is enough for 20 million, and keeps their memory below 200 MB.
func (l Layout) RepeatsBytes() int64 { return min(l.MaxStore/16, 206_000_000) }

// BacklogBytes is the room for unfinished work and dead letters. The server
// does not enforce it: work must always be able to wait or die, or a full store
// could never drain.
func (l Layout) BacklogBytes() int64 {
	return l.MaxStore - l.InboxBytes() - l.EventsBytes() - l.RepeatsBytes()
}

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

// Subject returns a partition's subject under a prefix.
func Subject(prefix string, partition int) string { return prefix + strconv.Itoa(partition) }

// Subjects returns the subjects of some partitions. No partitions means all.
func (l Layout) Subjects(prefix string, partitions []int) []string {
	if len(partitions) == 0 || len(partitions) >= l.Partitions {
		return []string{prefix + "*"}
	}
	subjects := make([]string, len(partitions))
	for i, partition := range partitions {
		subjects[i] = Subject(prefix, partition)
	}
	return subjects
}
