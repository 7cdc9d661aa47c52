// Package peer lets a dispatcher gather from all processes what only each
// itself knows, on sluice.peer.>.
package peer

import (
	"cmp"
	"encoding/json"
	"errors"
	"time"

	"github.com/sluice/sluice/pipeline"
)

const subjectPrefix, version = "sluice.peer.", 1

// An answer comes in chunks, so that it may be of any size.
const (
	nameHeader, moreHeader = "Sluice-Peer", "Sluice-More"
	chunkSize              = 512 << 10
)

// A Question is what a dispatcher may ask of all processes, with the types of
// what it sends and of each answer.
type Question[In, Out any] struct {
	// Name is the last part of its subject.
	Name string
	// Dispatchers says that the others' answers are of no use.
	Dispatchers bool
	// Within is how long a process has to answer, if the question is not a quick one.
	Within time.Duration
}

// Nothing is a question or an answer that has no fields.
type Nothing struct{}

// A message is a question or an answer.
type message[T any] struct {
	Version int    `json:"v"`
	Value   T      `json:"value"`
	Error   string `json:"error,omitempty"`
}

// decode lets unknown fields pass, since releases run side by side in an
// upgrade. One that must not be passed over takes a new version.
func decode[T any](what string, data []byte) (T, error) {
	var m message[T]
	err := json.Unmarshal(data, &m)
	err = cmp.Or(pipeline.CheckVersion(what, m.Version, version), err)
	if err == nil && m.Error != "" {
		err = errors.New(m.Error)
	}
	return m.Value, err
}
