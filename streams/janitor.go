package streams

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	directiveKey = "janitor"
	// History is cut back to trimTo of its room once it passes trimAt. What
	// lies above is for the events that arrive until the cut is made.
	trimAt, trimTo = 0.7, 0.6
	// A full namespace opens again once it is below this much of its share.
	reopenAt = 0.9
	// forgetStep is how many ids past repeatMemory may gather.
	forgetStep = 200_000
	forgetFor  = 20 * time.Millisecond
)

// A directive is the janitor's word to all roles.
type directive struct {
	// Cut asks the partitions to let go of the events before it.
	Cut uint64 `json:"cut"`
	// Full lists the namespaces that have filled their share.
	Full []string `json:"full"`
}

// FollowJanitor keeps this process informed of the janitor's decisions, until
// ctx ends. Ingest and dispatch both need it.
func (s *Store) FollowJanitor(ctx context.Context) {
	watchState(ctx, s, directiveKey, func(d directive) { s.latestDirective.Store(&d) })
}

func (s *Store) directive() directive {
	if d := s.latestDirective.Load(); d != nil {
		return *d
	}
	return directive{}
}

// FullNamespaces returns the namespaces whose input is being refused.
func (s *Store) FullNamespaces() []string { return s.directive().Full }

// JanitorConfig is what the janitor cannot see for itself.
type JanitorConfig struct {
	// Namespaces returns those that have a pack.
	Namespaces func() []string
	// DeadBytes returns the size of each namespace's dead letters.
	DeadBytes func(context.Context) (map[string]int64, error)
	// FreeSpace, if set, returns the bytes left on the server's disk. The
	// store then keeps within those too.
	FreeSpace func() int64
}

type janitor struct {
	*Store
	JanitorConfig
	blobs    blobLedger
	forgetAt uint64 // when the oldest event whose id matters is past this one
}

// RunJanitor keeps the store within its [Layout] until ctx ends. It removes
// history alone, never unfinished work or dead letters. One process runs it
// at a time; a second would do no harm.
func (s *Store) RunJanitor(ctx context.Context, cfg JanitorConfig) {
	j := &janitor{Store: s, JanitorConfig: cfg, blobs: blobLedger{store: s}, forgetAt: forgetStep}
	s.loops.Every(ctx, pollEvery, "keep the store in bounds", j.round)
}

func (j *janitor) round(ctx context.Context) error {
	var layout Layout // an operator may have changed it since the store was opened
	var old directive
	_, layoutErr := j.getState(ctx, layoutKey, &layout)
	_, directiveErr := j.getState(ctx, directiveKey, &old)
	events, eventsErr := j.streamInfo(ctx, eventsStream)
	floor, backlog, usageErr := j.usage(ctx)
	if err := errors.Join(layoutErr, directiveErr, eventsErr, usageErr); err != nil {
		return err
	}
	held, err := j.held(ctx, events.TimeStamp)
	if err == nil && !held {
		err = j.blobs.sweep(ctx, events.TimeStamp)
	}
	if err != nil {
		return err
	}
	if held {
		floor = 0
	}
	if j.FreeSpace != nil {
		account, err := j.js.AccountInfo(ctx)
		if err != nil {
			return err
		}
		layout.MaxStore = min(layout.MaxStore, max(int64(account.Store)+j.FreeSpace()-diskReserve, 0))
	}
	cut, err := j.cut(ctx, layout, events)
	if err != nil {
		return err
	}
	next := directive{Cut: max(cut, old.Cut), Full: fullNamespaces(backlog, layout.backlogBytes(), old.Full)}
	if next.Cut != old.Cut || !slices.Equal(next.Full, old.Full) {
		if !slices.Equal(next.Full, old.Full) {
			j.log.Warn("the namespaces that have filled their share of the store changed", "full", next.Full)
		}
		if err := j.putState(ctx, directiveKey, next); err != nil {
			return err
		}
	}
	return errors.Join(j.trim(ctx, events, min(floor, next.Cut)), j.forgetRepeats(ctx, events), j.gateProducers(ctx, next.Full))
}

// usage sums up the partitions' reports and the dead letters.
func (j *janitor) usage(ctx context.Context) (floor uint64, backlog map[string]int64, err error) {
	dead, err := j.DeadBytes(ctx)
	if err != nil {
		return 0, nil, err
	}
	backlog = map[string]int64{}
	maps.Copy(backlog, dead)
	for partition := range j.layout.Partitions {
		var u usage
		if _, err := j.getState(ctx, usageKey(partition), &u); err != nil {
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
func (j *janitor) cut(ctx context.Context, layout Layout, events *jetstream.StreamInfo) (cut uint64, err error) {
	state := events.State
	if state.Msgs == 0 {
		return 0, nil
	}
	// The slack makes it one purge now and then, not one each round.
	if time.Since(state.FirstTime) > layout.Retain+min(layout.Retain/10, time.Minute) {
		if cut, err = j.sequenceAt(ctx, events, time.Now().Add(-layout.Retain)); err != nil {
			return 0, err
		}
	}
	span := state.LastSeq + 1 - state.FirstSeq
	sizeFrom := func(sequence uint64) float64 {
		inline := float64(state.Bytes) * float64(state.LastSeq+1-sequence) / float64(span)
		return inline + float64(j.blobs.bytesFrom(eventsStream, sequence))
	}
	if room := float64(layout.eventsBytes()); sizeFrom(state.FirstSeq) > trimAt*room {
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
	oldest := events.State.LastTime
	if m, err := j.nextMessage(ctx, eventsStream, ">", before); err == nil {
		oldest = m.Time
	} else if !errors.Is(err, ErrGone) {
		return err
	}
	if err := j.purge(ctx, eventsStream, "", before); err != nil {
		return err
	}
	notes, err := j.streamInfo(ctx, notesStream)
	if err != nil || notes.State.Msgs == 0 {
		return err
	}
	if before, err = j.sequenceAt(ctx, notes, oldest); err != nil {
		return err
	}
	return j.purge(ctx, notesStream, "", before)
}

// forgetRepeats bounds the ids that the server holds in memory. It narrows the
// duplicate window for a moment, which drops the older ones. A window left
// narrow would go on to drop the newer ones too, so each round widens it. A
// server that dies in that moment starts again with the narrow one: for each
// second that it was down, it forgets one more second's ids, oldest first.
func (j *janitor) forgetRepeats(ctx context.Context, events *jetstream.StreamInfo) error {
	config, state := events.Config, events.State
	horizon := max(state.FirstSeq, state.LastSeq-min(state.LastSeq, repeatMemory))
	if horizon > j.forgetAt && state.Msgs > 0 {
		m, err := j.nextMessage(ctx, eventsStream, ">", horizon)
		if err != nil {
			return err
		}
		ctx = context.WithoutCancel(ctx) // a stop must not come between the two
		config.Duplicates = min(repeatWindow, events.TimeStamp.Sub(m.Time)+requestTimeout)
		if err := j.reconfigure(ctx, config); err != nil {
			return err
		}
		j.forgetAt = horizon + forgetStep
		time.Sleep(forgetFor)
	}
	if config.Duplicates == repeatWindow {
		return nil
	}
	config.Duplicates = repeatWindow
	return j.reconfigure(ctx, config)
}

// gateProducers takes the full namespaces' subjects from the inbox, so that
// their producers get an error where a webhook gets 503.
func (j *janitor) gateProducers(ctx context.Context, full []string) error {
	subjects := []string{frameSubject, producerPrefix + ">"}
	if len(full) > 0 {
		subjects = subjects[:1]
		for _, namespace := range j.Namespaces() {
			if !slices.Contains(full, namespace) {
				subjects = append(subjects, producerPrefix+namespace, producerPrefix+namespace+".>")
			}
		}
	}
	inbox, err := j.streamInfo(ctx, inboxStream)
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
