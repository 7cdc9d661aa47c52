package api

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A page holds DefaultLimit rows unless the request says otherwise.
const (
	DefaultLimit = 50
	MaxLimit     = 500
)

// MaxRows bounds each list whose length is up to the senders.
const MaxRows = 100

// MaxShown is the most of an event or a letter that a reply carries whole.
const MaxShown = 900 << 10

// A Page asks for part of a list, which runs from the newest to the oldest.
type Page struct {
	// Before is the Next of the page before this one.
	Before uint64 `json:"before,omitempty"`
	Limit  int    `json:"limit,omitempty"`
}

func (p Page) check() error {
	if p.Limit < 0 || p.Limit > MaxLimit {
		return fmt.Errorf("limit is %d: it must be from 1 to %d", p.Limit, MaxLimit)
	}
	return nil
}

// Size returns the most rows.
func (p Page) Size() int { return cmp.Or(p.Limit, DefaultLimit) }

// Head returns up to n of rows, never nil, and how many it left out.
func Head[T any](rows []T, n int) ([]T, int) {
	n = min(n, len(rows))
	return append([]T{}, rows[:n]...), len(rows) - n
}

// Clip returns the start of a large payload as a JSON string.
func Clip(payload []byte) []byte {
	const most = 64 << 10
	return gjson.AppendJSONString(nil, strings.ToValidUTF8(string(payload[:min(len(payload), most)]), ""))
}

// Newest keeps the last Most of the values that are added to it.
type Newest[T any] struct {
	Most int
	// Dropped counts the others.
	Dropped int
	ring    []T
}

// Add drops the oldest value if n is full.
func (n *Newest[T]) Add(value T) {
	if len(n.ring) < n.Most {
		n.ring = append(n.ring, value)
		return
	}
	n.ring[n.Dropped%n.Most] = value
	n.Dropped++
}

// Values returns them in the order in which they were added.
func (n *Newest[T]) Values() []T {
	oldest := n.Dropped % n.Most
	return slices.Concat(n.ring[oldest:], n.ring[:oldest])
}
