// Package janitor keeps the store within its bounds. It removes history alone,
// never unfinished work or dead letters, and says who has filled their share.
package janitor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/sluice/sluice/internal/loop"
	"github.com/sluice/sluice/internal/share"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/room"
	"github.com/sluice/sluice/streams/internal/state"
)

// diskReserve is what the janitor leaves free on a disk that it can see.
const diskReserve = 64 << 20

// logOwners bounds how many of the refused one line names.
const logOwners = 5

// Config is what the janitor cannot see for itself.
type Config struct {
	// Namespaces returns those that have a pack.
	Namespaces func() []string
	// DeadBytes returns the size of each owner's dead letters.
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
	events, notes, inbox jet.Stream
	state                *state.Bucket
	log                  *slog.Logger
	blobs                blobLedger

	directive room.Directive // as last stored
	verdict   *room.Verdict  // by that
	// created is when the events stream was made, as of the directive's epoch.
	created time.Time
}

// Run works until ctx ends. One process runs it at a time.
func Run(
	ctx context.Context, client *jet.Client, shared *state.Bucket, loops *loop.Monitor, log *slog.Logger, cfg Config,
) {
	loops.Every(ctx, state.PollEvery, "keep the store in bounds", newJanitor(client, shared, log, cfg).round)
}

func newJanitor(client *jet.Client, shared *state.Bucket, log *slog.Logger, cfg Config) *janitor {
	return &janitor{
		cfg: cfg, client: client, state: shared, log: log,
		events: client.Stream(layout.Events), notes: client.Stream(layout.Notes), inbox: client.Stream(layout.Inbox),
		blobs: blobLedger{client: client}, verdict: room.NewVerdict(),
	}
}

func (j *janitor) round(ctx context.Context) error {
	shape, err := j.layout(ctx)
	if err != nil {
		return err
	}
	events, err := j.events.Info(ctx)
	if err != nil {
		return err
	}
	usages := make([]room.Usage, shape.Partitions)
	for partition := range usages {
		if _, err := j.state.Get(ctx, room.UsageKey(partition), &usages[partition]); err != nil {
			return err
		}
	}
	if err := j.direct(ctx, shape, events, usages); err != nil {
		return err
	}
	return errors.Join(j.gateProducers(ctx), j.remove(ctx, events, usages))
}

// layout returns the store's as it is now, with no more room than the disk has.
func (j *janitor) layout(ctx context.Context) (shape layout.Layout, err error) {
	if shape, _, err = j.state.Layout(ctx); err != nil || j.cfg.FreeSpace == nil {
		return shape, err
	}
	account, err := j.client.JetStream().AccountInfo(ctx)
	if err != nil {
		return shape, err
	}
	shape.MaxStore = min(shape.MaxStore, max(int64(account.Store)+j.cfg.FreeSpace()-diskReserve, 0))
	return shape, nil
}

// direct stores the next directive.
func (j *janitor) direct(
	ctx context.Context, shape layout.Layout, events *jetstream.StreamInfo, usages []room.Usage,
) error {
	next := j.directive
	// Cuts and floors are sequences, which mean nothing once the stream has gone
	// back. That may also have happened before this janitor began.
	if next.Epoch == "" || next.Cut > events.State.LastSeq+1 || !events.Created.Equal(j.created) {
		next.Epoch, next.Cut = nuid.Next(), 0
	}
	cut, err := j.cut(ctx, shape, events)
	if err != nil {
		return err
	}
	dead, err := j.cfg.DeadBytes(ctx)
	if err != nil {
		return err
	}
	next.Cut, next.Scarce = max(next.Cut, cut), room.Scarce(j.directive, shape.BacklogBytes(), usages, dead)
	var stored room.Directive // the bucket may have been made anew
	if _, err := j.state.Get(ctx, room.DirectiveKey, &stored); err != nil {
		return err
	}
	if !reflect.DeepEqual(next, stored) {
		if err := j.state.Put(ctx, room.DirectiveKey, next); err != nil {
			return err
		}
	}
	verdict := room.NewVerdict(next.Scarce...)
	if !slices.Equal(verdict.Refused, j.verdict.Refused) {
		j.logRefused(verdict.Refused, next.Scarce)
	}
	j.directive, j.verdict, j.created = next, verdict, events.Created
	return nil
}

func (j *janitor) logRefused(refused []share.Key, scarce []room.Resource) {
	if len(refused) == 0 {
		j.log.Info("nobody is refused for a full share any more")
		return
	}
	var names []string
	for _, r := range scarce {
		names = append(names, r.Name)
	}
	j.log.Warn("somebody has filled their share, and is refused",
		"owners", len(refused), "first", refused[:min(len(refused), logOwners)], "scarce", names)
}

// remove drops the history that every partition has let go of, and the blobs
// that nothing names, unless a backup is under way.
func (j *janitor) remove(ctx context.Context, events *jetstream.StreamInfo, usages []room.Usage) error {
	if held, err := isHeld(ctx, j.state, events.TimeStamp); held || err != nil {
		return err
	}
	before := j.directive.Cut
	for _, u := range usages {
		before = min(before, u.Floor)
		if u.Epoch != j.directive.Epoch {
			before = 0
		}
	}
	return errors.Join(j.trim(ctx, events, before), j.blobs.sweep(ctx, events.TimeStamp))
}

// gateProducers takes from the inbox the subjects of the namespaces that are
// full as a whole, so that their producers get an error where a webhook gets 503.
func (j *janitor) gateProducers(ctx context.Context) error {
	installed := j.cfg.Namespaces()
	closed := slices.Concat(j.verdict.Closed(installed), j.cfg.Crowding())
	subjects := []string{layout.FrameSubject, layout.ProducerPrefix + ">"}
	if len(closed) > 0 {
		subjects = subjects[:1]
		for _, namespace := range installed {
			if !slices.Contains(closed, namespace) {
				subjects = append(subjects, layout.ProducerPrefix+namespace, layout.ProducerPrefix+namespace+".>")
			}
		}
	}
	inbox, err := j.inbox.Info(ctx)
	if err != nil || slices.Equal(inbox.Config.Subjects, subjects) {
		return err
	}
	inbox.Config.Subjects = subjects
	if _, err := j.client.JetStream().UpdateStream(ctx, inbox.Config); err != nil {
		return fmt.Errorf("update %s: %w", layout.Inbox, err)
	}
	return nil
}
