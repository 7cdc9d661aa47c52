package letters

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unique"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/room"
)

// A LetterInfo is a dead letter in brief. It is small, because there may be
// a million.
type LetterInfo struct {
	// Sequence is the letter's own. Arrival is that of its event's first
	// arrival, and 0 for a message that this release did not write.
	Sequence, Arrival uint64
	Class             unique.Handle[LetterClass]
	Error             unique.Handle[string]
	SourceID          string
	Key               pipeline.Digest

	event  uint64 // the sequence of the run's first WorkItem
	stored int64  // in Unix nanoseconds
	size   int32
}

// FailedAt returns when the letter was stored.
func (l *LetterInfo) FailedAt() time.Time { return time.Unix(0, l.stored) }

// Object returns what the letter is about.
func (l *LetterInfo) Object() pipeline.Object {
	class := l.Class.Value()
	return pipeline.Object{Namespace: class.Namespace, Account: class.Account, Kind: class.ObjectKind, SourceID: l.SourceID}
}

// Origin is unique to the letter, even if its stream is made anew.
func (l *LetterInfo) Origin() string { return fmt.Sprint(layout.DLQ, "/", l.Sequence, "@", l.stored) }

func infoOf(d jet.Message) LetterInfo {
	namespace := strings.TrimPrefix(d.Subject, layout.DLQPrefix)
	var s summary
	if json.Unmarshal([]byte(d.Header.Get(summaryHeader)), &s) != nil || s.Version != summaryVersion {
		size, _ := strconv.ParseInt(d.Header.Get("Nats-Msg-Size"), 10, 32) // the server sets it
		s = summary{Size: int32(size), Error: "not a dead letter of this release of Sluice"}
		s.Reason, s.Cause = pipeline.ReasonUnreadable, causeOf(namespace, "", pipeline.ReasonUnreadable, s.Error)
	}
	s.Namespace = namespace
	return LetterInfo{
		Sequence: d.Sequence, Arrival: s.Arrival, Class: unique.Make(s.LetterClass), Error: unique.Make(s.Error),
		SourceID: s.SourceID, Key: s.Object, event: s.Event, stored: d.Stored.UnixNano(), size: s.Size,
	}
}

// An Index is a list of the dead letters, built from their headers alone. It
// is safe for concurrent use.
type Index struct {
	queue *Queue

	refreshing sync.Mutex
	created    time.Time // the stream's
	through    uint64

	mu    sync.RWMutex
	infos []LetterInfo     // by sequence
	bytes map[string]int64 // by namespace
}

// Index returns an index that is empty until it is refreshed.
func (q *Queue) Index() *Index { return &Index{queue: q, bytes: map[string]int64{}} }

// Refresh takes in the letters that anyone has added or removed. While nothing
// changes, it costs one request.
func (l *Index) Refresh(ctx context.Context) error {
	l.refreshing.Lock()
	defer l.refreshing.Unlock()
	info, err := l.queue.stream.Info(ctx)
	if err != nil {
		return err
	}
	state := info.State
	if !info.Created.Equal(l.created) || state.LastSeq < l.through {
		l.created, l.through = info.Created, 0
		l.forget(func(uint64) bool { return true })
	}
	added := jet.Span{
		Stream: l.queue.stream, Subjects: []string{layout.DLQPrefix + "*"},
		From: l.through + 1, Through: state.LastSeq, HeadersOnly: true,
	}
	if err := added.Scan(ctx, func(d jet.Message) error {
		l.add(infoOf(d))
		l.through = d.Sequence
		return nil
	}); err != nil {
		return err
	}
	if l.through = state.LastSeq; l.count() == state.Msgs {
		return nil
	}
	if state.NumDeleted > 0 {
		if info, err = l.queue.stream.InfoWithDeleted(ctx); err != nil {
			return err
		}
		state = info.State
		slices.Sort(state.Deleted)
	}
	l.forget(func(sequence uint64) bool {
		_, deleted := slices.BinarySearch(state.Deleted, sequence)
		return deleted || sequence < state.FirstSeq
	})
	return nil
}

func (l *Index) add(info LetterInfo) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.infos = append(l.infos, info)
	l.bytes[info.Class.Value().Namespace] += int64(info.size) + room.ItemOverhead
}

func (l *Index) count() uint64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return uint64(len(l.infos))
}

func (l *Index) forget(gone func(sequence uint64) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.infos = slices.DeleteFunc(l.infos, func(info LetterInfo) bool {
		if !gone(info.Sequence) {
			return false
		}
		l.bytes[info.Class.Value().Namespace] -= int64(info.size) + room.ItemOverhead
		return true
	})
	maps.DeleteFunc(l.bytes, func(_ string, size int64) bool { return size == 0 })
	if len(l.infos) < cap(l.infos)/4 {
		l.infos = slices.Clone(l.infos)
	}
}

// Bytes refreshes the index and returns the size of each namespace's letters.
func (l *Index) Bytes(ctx context.Context) (map[string]int64, error) {
	if err := l.Refresh(ctx); err != nil {
		return nil, err
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	return maps.Clone(l.bytes), nil
}

// All yields the letters, oldest first. The loop must be quick, must not call
// l, and must copy what it keeps.
func (l *Index) All(yield func(*LetterInfo) bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for i := range l.infos {
		if !yield(&l.infos[i]) {
			return
		}
	}
}

// Letter returns one whole dead letter, or [jet.ErrGone].
func (q *Queue) Letter(ctx context.Context, sequence uint64) (*pipeline.DeadLetter, error) {
	data, err := q.stream.Load(ctx, sequence)
	if errors.Is(err, jetstream.ErrObjectNotFound) {
		return nil, jet.ErrGone
	} else if err != nil {
		return nil, err
	}
	return pipeline.DecodeDeadLetter(data)
}

// LoadLetters returns the first of infos' letters, as many as make one batch.
// One that is gone is nil.
func (q *Queue) LoadLetters(ctx context.Context, infos []LetterInfo) ([]*pipeline.DeadLetter, error) {
	n := 0
	for size := 0; n < min(len(infos), jet.MaxBatch) && size < jet.MaxBatchBytes; n++ {
		size += int(infos[n].size)
	}
	letters := make([]*pipeline.DeadLetter, n)
	return letters, jet.Overlap(n, func(i int) (err error) {
		if letters[i], err = q.Letter(ctx, infos[i].Sequence); errors.Is(err, jet.ErrGone) {
			return nil
		}
		return err
	})
}

// Close notes in their objects' history how some letters ended, and removes
// them. They must be in order.
func (l *Index) Close(ctx context.Context, infos []LetterInfo, outcome pipeline.Outcome) error {
	notes, now := make([]*pipeline.Note, 0, len(infos)), time.Now()
	for _, info := range infos {
		if class := info.Class.Value(); info.Arrival != 0 {
			notes = append(notes, &pipeline.Note{
				Sequences: []uint64{info.event}, Object: info.Key, Namespace: class.Namespace, Flow: class.Flow, Branch: class.Branch,
				Outcome: outcome, Detail: "was dead: " + string(class.Reason), At: now,
			})
		}
	}
	if err := l.queue.notes.AddNotes(ctx, notes); err != nil {
		return err
	}
	among := func(sequence uint64) bool {
		_, found := slices.BinarySearchFunc(infos, sequence, func(info LetterInfo, sequence uint64) int { return cmp.Compare(info.Sequence, sequence) })
		return found
	}
	if err := l.remove(ctx, infos, among); err != nil {
		return err
	}
	l.forget(among)
	return nil
}

// remove purges the letters before a namespace's first one that stays. The
// others go one by one, which costs a flush each.
func (l *Index) remove(ctx context.Context, infos []LetterInfo, among func(sequence uint64) bool) error {
	if len(infos) == 0 {
		return nil
	}
	end := infos[len(infos)-1].Sequence + 1
	before := map[string]uint64{}
	for _, info := range infos {
		before[info.Class.Value().Namespace] = end
	}
	open := len(before)
	for info := range l.All {
		if open == 0 || info.Sequence >= end {
			break
		}
		if namespace := info.Class.Value().Namespace; before[namespace] == end && !among(info.Sequence) {
			before[namespace] = info.Sequence
			open--
		}
	}
	var single []uint64
	purged := map[string]bool{}
	for _, info := range infos {
		switch namespace := info.Class.Value().Namespace; {
		case info.Sequence >= before[namespace] || !pack.ValidNamespace(namespace): // a stranger's may be a wildcard
			single = append(single, info.Sequence)
		case !purged[namespace]:
			if err := l.queue.stream.Purge(ctx, layout.DLQPrefix+namespace, before[namespace]); err != nil {
				return err
			}
			purged[namespace] = true
		}
	}
	return jet.Overlap(len(single), func(i int) error { return l.queue.stream.Remove(ctx, single[i]) })
}

// EraseLetter erases a dead letter and leaves no note.
func (q *Queue) EraseLetter(ctx context.Context, sequence uint64) error {
	return q.stream.Erase(ctx, sequence)
}
