// Package janitor keeps the store within its bounds. It removes history alone,
// never unfinished work or dead letters.
package janitor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sort"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/loop"
	"github.com/sluice/sluice/internal/share"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/repeats"
	"github.com/sluice/sluice/streams/internal/room"
	"github.com/sluice/sluice/streams/internal/state"
)

const (
	// diskReserve is what the janitor leaves free on a disk that it can see.
	diskReserve = 64 << 20
	// History is cut back to trimTo of its room once it passes trimAt. What
	// lies above is for the events that arrive until the cut is made.
	trimAt, trimTo = 0.7, 0.6
	// A full namespace opens again once it is below this much of its share.
	reopenAt = 0.9
)

// Config is what the janitor cannot see for itself.
type Config struct {
	// Namespaces returns those that have a pack.
	Namespaces func() []string
	// DeadBytes returns the size of each namespace's dead letters.
	DeadBytes func(context.Context) (map[share.Key]int64, error)
	// Crowding returns the namespaces that have filled their share of the inbox.
	// The store sets it.
	Crowding func() []string
	// FreeSpace, if set, returns the bytes left on the server's disk. The
	// store then keeps within those too.
	FreeSpace func() int64
}

type janitor struct {
	cfg                  Config
	client               *jet.Client
	js                   jetstream.JetStream
	events, notes, inbox jet.Stream
	state                *state.Bucket
	log                  *slog.Logger
	blobs                blobLedger
}

// Run works until ctx ends. One process runs it at a time; a second would do no harm.
func Run(ctx context.Context, client *jet.Client, shared *state.Bucket, loops *loop.Monitor, log *slog.Logger, cfg Config) {
	j := &janitor{
		cfg: cfg, client: client, js: client.JetStream(), state: shared, log: log,
		events: client.Stream(layout.Events), notes: client.Stream(layout.Notes), inbox: client.Stream(layout.Inbox),
		blobs: blobLedger{client: client},
	}
	loops.Every(ctx, state.PollEvery, "keep the store in bounds", j.round)
}

func (j *janitor) round(ctx context.Context) error {
	var shape layout.Layout // an operator may have changed it since the store was opened
	var old room.Directive
	_, layoutErr := j.state.Get(ctx, state.LayoutKey, &shape)
	_, directiveErr := j.state.Get(ctx, room.DirectiveKey, &old)
	events, eventsErr := j.events.Info(ctx)
	floor, backlog, usageErr := j.usage(ctx, shape.Partitions)
	if err := errors.Join(layoutErr, directiveErr, eventsErr, usageErr); err != nil {
		return err
	}
	held, err := isHeld(ctx, j.state, events.TimeStamp)
	if err == nil && !held {
		err = j.blobs.sweep(ctx, events.TimeStamp)
	}
	if err != nil {
		return err
	}
	if held {
		floor = 0
	}
	if j.cfg.FreeSpace != nil {
		account, err := j.js.AccountInfo(ctx)
		if err != nil {
			return err
		}
		shape.MaxStore = min(shape.MaxStore, max(int64(account.Store)+j.cfg.FreeSpace()-diskReserve, 0))
	}
	cut, err := j.cut(ctx, shape, events)
	if err != nil {
		return err
	}
	next := room.Directive{Cut: max(cut, old.Cut), Full: fullNamespaces(backlog, shape.BacklogBytes(), old.Full)}
	if next.Cut != old.Cut || !slices.Equal(next.Full, old.Full) {
		if !slices.Equal(next.Full, old.Full) {
			j.log.Warn("the namespaces that have filled their share of the store changed", "full", next.Full)
		}
		if err := j.state.Put(ctx, room.DirectiveKey, next); err != nil {
			return err
		}
	}
	full := slices.Concat(next.Full, j.cfg.Crowding())
	return errors.Join(j.trim(ctx, events, min(floor, next.Cut)), j.gateProducers(ctx, full))
}

// usage sums up the partitions' reports and the dead letters.
func (j *janitor) usage(ctx context.Context, partitions int) (floor uint64, backlog map[string]int64, err error) {
	dead, err := j.cfg.DeadBytes(ctx)
	if err != nil {
		return 0, nil, err
	}
	backlog = map[string]int64{}
	for owner, size := range dead {
		backlog[owner.Namespace] += size
	}
	for partition := range partitions {
		var u room.Usage
		if _, err := j.state.Get(ctx, room.UsageKey(partition), &u); err != nil {
			return 0, nil, err
		}
		if partition == 0 || u.Floor < floor {
			floor = u.Floor
		}
		for namespace, size := range u.Backlog {
			backlog[namespace] += size
		}
	}
	return floor, backlog, nil
}

// fullNamespaces returns those that hold as much of room as is still free. So
// one can take half of it, the next half of the rest, and none all.
func fullNamespaces(backlog map[string]int64, room int64, wasFull []string) (full []string) {
	for _, size := range backlog {
		room -= size
	}
	for namespace, size := range backlog {
		if size >= room || slices.Contains(wasFull, namespace) && float64(size) >= reopenAt*float64(room) {
			full = append(full, namespace)
		}
	}
	slices.Sort(full)
	return full
}

// cut returns the first event that age and room allow to stay.
func (j *janitor) cut(ctx context.Context, shape layout.Layout, events *jetstream.StreamInfo) (cut uint64, err error) {
	state := events.State
	if state.Msgs == 0 {
		return 0, nil
	}
	// The slack makes it one purge now and then, not one each round.
	if time.Since(state.FirstTime) > shape.Retain+min(shape.Retain/10, time.Minute) {
		if cut, err = j.events.SequenceAt(ctx, events.State, time.Now().Add(-shape.Retain)); err != nil {
			return 0, err
		}
	}
	span := state.LastSeq + 1 - state.FirstSeq
	sizeFrom := func(sequence uint64) float64 {
		inline := float64(state.Bytes) * float64(state.LastSeq+1-sequence) / float64(span)
		return inline + float64(j.blobs.bytesFrom(layout.Events, sequence))
	}
	if room := float64(shape.EventsBytes()); sizeFrom(state.FirstSeq) > trimAt*room {
		skip := sort.Search(int(span), func(i int) bool { return sizeFrom(state.FirstSeq+uint64(i)) <= trimTo*room })
		cut = max(cut, state.FirstSeq+uint64(skip))
	}
	return cut, nil
}

// trim removes the events before a sequence, and the notes that are older
// than all that stay: a note is written after its event.
func (j *janitor) trim(ctx context.Context, events *jetstream.StreamInfo, before uint64) error {
	if events.State.Msgs == 0 || before <= events.State.FirstSeq {
		return nil
	}
	removable, err := repeats.Removable(ctx, j.client)
	if err != nil || removable <= events.State.FirstSeq {
		return err
	}
	before = min(before, removable)
	oldest := events.State.LastTime
	if m, err := j.events.Next(ctx, ">", before); err == nil {
		oldest = m.Stored
	} else if !errors.Is(err, jet.ErrGone) {
		return err
	}
	if err := j.events.Purge(ctx, "", before); err != nil {
		return err
	}
	notes, err := j.notes.Info(ctx)
	if err != nil || notes.State.Msgs == 0 {
		return err
	}
	if before, err = j.notes.SequenceAt(ctx, notes.State, oldest); err != nil {
		return err
	}
	return j.notes.Purge(ctx, "", before)
}

// gateProducers takes the full namespaces' subjects from the inbox, so that
// their producers get an error where a webhook gets 503.
func (j *janitor) gateProducers(ctx context.Context, full []string) error {
	subjects := []string{layout.FrameSubject, layout.ProducerPrefix + ">"}
	if len(full) > 0 {
		subjects = subjects[:1]
		for _, namespace := range j.cfg.Namespaces() {
			if !slices.Contains(full, namespace) {
				subjects = append(subjects, layout.ProducerPrefix+namespace, layout.ProducerPrefix+namespace+".>")
			}
		}
	}
	inbox, err := j.inbox.Info(ctx)
	if err != nil || slices.Equal(inbox.Config.Subjects, subjects) {
		return err
	}
	inbox.Config.Subjects = subjects
	return j.reconfigure(ctx, inbox.Config)
}

func (j *janitor) reconfigure(ctx context.Context, config jetstream.StreamConfig) error {
	if _, err := j.js.UpdateStream(ctx, config); err != nil {
		return fmt.Errorf("update %s: %w", config.Name, err)
	}
	return nil
}
