package streams

import (
	"github.com/sluice/sluice/streams/internal/backup"
	"github.com/sluice/sluice/streams/internal/events"
	"github.com/sluice/sluice/streams/internal/history"
	"github.com/sluice/sluice/streams/internal/inbox"
	"github.com/sluice/sluice/streams/internal/janitor"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/lease"
	"github.com/sluice/sluice/streams/internal/letters"
	"github.com/sluice/sluice/streams/internal/losses"
	"github.com/sluice/sluice/streams/internal/partition"
	"github.com/sluice/sluice/streams/internal/room"
	"github.com/sluice/sluice/streams/internal/state"
)

// DefaultPartitions is how many a new store has, unless its [Layout] says.
const DefaultPartitions = layout.DefaultPartitions

// ErrGone says that a message, such as an event or a dead letter, is not in the store.
var ErrGone = jet.ErrGone

// The store's shape, and what keeps it within its bounds.
type (
	Layout        = layout.Layout
	Gate          = room.Gate
	JanitorConfig = janitor.Config
	Memory        = room.Memory
	Loss          = losses.Loss
)

// The bounds of a dispatcher's memory.
const (
	DefaultMaxMemory = room.DefaultMaxMemory
	MinMaxMemory     = room.MinMaxMemory
)

// NewMemory returns what the partitions of a dispatcher with maxMemory bytes share.
func NewMemory(maxMemory int64) *Memory { return room.NewMemory(maxMemory) }

// Who holds which work.
type (
	Pool       = lease.Pool
	Lease      = lease.Lease
	Replica    = lease.Replica
	Partition  = partition.Partition
	Inspection = partition.Inspection
	Unfinished = partition.Unfinished
	Unclaimed  = events.Unclaimed
	Pauses     = state.Pauses
	Tasks      = state.Tasks
)

// Inbox is where accepted input lands.
type Inbox = inbox.Inbox

// Unread is what waits in the inbox.
type Unread = inbox.Unread

// The stored events, and the searches in them.
type (
	History       = history.History
	StoredEvent   = history.StoredEvent
	Search        = history.Search
	Range         = history.Range
	NoteSearch    = history.NoteSearch
	Resubmission  = history.Resubmission
	Planned       = history.Planned
	Kind          = history.Kind
	Unrouted      = history.Unrouted
	UnroutedCount = history.UnroutedCount
)

// The dead letters, and their lists.
type (
	DLQ         = letters.Queue
	Letters     = letters.Index
	LetterInfo  = letters.Info
	LetterCount = letters.Count
)

// A backup's contents, and its inspection.
type (
	Contents = backup.Contents
	Meter    = backup.Meter
)
