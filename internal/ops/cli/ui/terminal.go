// Package ui is what the commands share to talk with a person: tables, progress
// bars and names.
package ui

import (
	"errors"
	"io"
	"time"
)

// A Terminal is where a command reads and writes.
type Terminal struct {
	In       io.Reader
	Out, Err io.Writer
}

// ErrReported fails a command that has already said why.
var ErrReported = errors.New("failed")

// FollowEvery is how often a tail or a job is asked for more.
const FollowEvery = 200 * time.Millisecond
