package room

import (
	"sync/atomic"

	"github.com/nats-io/nuid"
)

// The bounds of a dispatcher's memory. A million waiting events of one account
// fit in the default.
const (
	DefaultMaxMemory = 2 << 30
	MinMaxMemory     = 64 << 20
)

// Memory is what one dispatcher's partitions may hold together, and what they
// do hold. It is safe for concurrent use.
type Memory struct {
	name     string
	capacity int64
	held     atomic.Int64
}

// NewMemory returns the partitions' part of a dispatcher's memory. The Worker
// has the rest, for payloads and step results.
func NewMemory(maxMemory int64) *Memory {
	return &Memory{name: "memory " + nuid.Next(), capacity: maxMemory / 8 * 5}
}

// Add counts bytes, or takes them off if they are negative.
func (m *Memory) Add(bytes int64) { m.held.Add(bytes) }

// Spent reports whether nothing more may be claimed. The gate refuses input
// well before, so this is for what was already stored.
func (m *Memory) Spent() bool { return m.held.Load() >= m.capacity }

// Resource describes m, with one partition's holdings.
func (m *Memory) Resource(held []Holding) Resource {
	return Resource{Name: m.name, Capacity: m.capacity, Held: held}
}
