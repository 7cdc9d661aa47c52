package streams

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/intake"
	"github.com/sluice/sluice/pipeline"
)

func runJanitor(t *testing.T, s *Store) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { s.FollowJanitor(t.Context()) })
	running.Go(func() {
		s.RunJanitor(t.Context(), JanitorConfig{
			Namespaces: func() []string { return []string{"crm", "shop"} },
			DeadBytes:  func(context.Context) (map[string]int64, error) { return map[string]int64{}, nil },
		})
	})
}

func TestJanitorRemovesOldHistoryAndNeverUnfinishedWork(t *testing.T) {
	t.Parallel()
	s := newStore(t, Layout{Partitions: 1, Retain: time.Second})
	runJanitor(t, s)
	p := hold(t, s)
	storeEvents(t, s, 100, 10)
	storeEvents(t, s, 1, 2<<20)
	items := claim(t, p, 101)
	p.Complete(items[1:50], &pipeline.Note{Outcome: pipeline.Unrouted})
	p.Complete(items[51:100], nil)
	if err := p.Renew(t.Context(), items[0], &pipeline.State{}); err != nil {
		t.Fatal(err)
	}
	storeEvents(t, s, 1, 10) // and this one is not even claimed
	eventually(t, "history and notes are gone", func() bool {
		return stateOf(t, s, eventsStream).Msgs == 1 && stateOf(t, s, notesStream).Msgs == 0
	})
	p.Close()

	p = hold(t, s)
	items = claim(t, p, 4)
	for i, want := range []string{"1", "51", "101", "102"} {
		if got := strings.TrimSpace(string(must(p.Load(t.Context(), items[i])))); got != want {
			t.Errorf("item %d is %q, want %s", i, got, want)
		}
	}
	p.Complete(items[1:2], nil)
	eventually(t, "a finished copy is gone", func() bool {
		_, err := s.load(t.Context(), keptStream, 2)
		return errors.Is(err, ErrGone)
	})
	p.Complete(items, nil)
	eventually(t, "nothing is left", func() bool {
		return stateOf(t, s, keptStream).Msgs+stateOf(t, s, eventsStream).Msgs+stateOf(t, s, blobsStream).Msgs == 0
	})
}

func TestDeadLettersOutliveTheHistory(t *testing.T) {
	t.Parallel()
	s := newStore(t, Layout{Partitions: 1, Retain: time.Second})
	runJanitor(t, s)
	p := hold(t, s)
	storeEvents(t, s, 2, 10)
	items, large := claim(t, p, 2), letterOf("large")
	large.Envelope.Payload = []byte(strings.Repeat("1", 2<<20))
	p.Fail(items[:1], letterOf("small"))
	p.Fail(items[1:], large)
	eventually(t, "the history is gone", func() bool { return stateOf(t, s, eventsStream).Msgs == 0 })
	if err := (&blobLedger{store: s}).sweep(t.Context(), time.Now()); err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"small", "large"} {
		if letter, err := s.Letter(t.Context(), uint64(i+1)); err != nil || letter.Envelope.ID != want {
			t.Errorf("the %s letter: %v", want, err)
		}
	}
}

func TestAnEventWhoseBlobIsLostStillDiesOnceTheHistoryIsGone(t *testing.T) {
	t.Parallel()
	s := newStore(t, Layout{Partitions: 1, Retain: time.Second})
	p := hold(t, s)
	storeEvents(t, s, 1, 2<<20)
	item := claim(t, p, 1)[0]
	if err := s.purge(t.Context(), blobsStream, "", 2); err != nil {
		t.Fatal(err)
	}
	runJanitor(t, s)
	eventually(t, "the history is gone", func() bool { return stateOf(t, s, eventsStream).Msgs == 0 })
	data, err := p.Load(t.Context(), item)
	if err != nil {
		t.Fatal(err)
	}
	if lost := must(pipeline.DecodeQueueEnvelope(data)); lost.Namespace != "crm" || !strings.Contains(lost.Fault, "missing or damaged") {
		t.Errorf("got %+v", lost)
	}
}

func TestJanitorKeepsHistoryWithinItsRoom(t *testing.T) {
	t.Parallel()
	s := newStore(t, Layout{Partitions: 1, MaxStore: minMaxStore})
	runJanitor(t, s)
	p := hold(t, s)
	for _, size := range []int{100 << 10, 2 << 20} { // in the stream, and as blobs
		n := (28 << 20) / size
		storeEvents(t, s, n, size)
		p.Complete(claim(t, p, n), nil)
		eventually(t, "history is cut back, and no further", func() bool {
			used := float64(stateOf(t, s, eventsStream).Bytes+stateOf(t, s, blobsStream).Bytes) / float64(s.layout.eventsBytes())
			return used < trimAt && used > trimTo/2
		})
	}
}

func TestFullNamespaceIsRefusedUntilItDrains(t *testing.T) {
	t.Parallel()
	s := newStore(t, Layout{Partitions: 1, MaxStore: minMaxStore})
	runJanitor(t, s)
	p := hold(t, s)
	storeEvents(t, s, 140, 100<<10)
	items := claim(t, p, 140)
	publish := func(namespace string) error {
		_, err := s.js.Publish(t.Context(), producerPrefix+namespace+".kind", nil, jetstream.WithRetryAttempts(0))
		return err
	}
	eventually(t, "both kinds of input are refused", func() bool { return len(s.FullNamespaces()) == 1 && publish("crm") != nil })
	if err := s.Inbox().Append(t.Context(), []pipeline.QueueEnvelope{{Namespace: "crm"}}); !errors.Is(err, intake.ErrNamespaceFull) {
		t.Errorf("got %v", err)
	}
	if err := publish("shop"); err != nil {
		t.Errorf("another namespace: %v", err)
	}
	p.Complete(items, nil)
	eventually(t, "it is open again", func() bool { return len(s.FullNamespaces()) == 0 && publish("crm") == nil })
}

func TestNoNamespaceCanTakeAllTheRoom(t *testing.T) {
	got := fullNamespaces(map[string]int64{"a": 500, "b": 250, "c": 10, "d": 220}, 1220, []string{"d"})
	if !slices.Equal(got, []string{"a", "b", "d"}) {
		t.Errorf("got %v", got)
	}
}

func TestJanitorForgetsOnlyTheIDsThatAreTrimmedOrTooFarBack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		first, last uint64
		forgotten   bool
	}{
		"trimmed":                    {2, 2, true},
		"behind the newest millions": {1, 2_000_002, true},
		"among the newest millions":  {1, 2_000_000, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t, Layout{})
			isRepeat := func(id string) bool {
				return must(s.js.Publish(t.Context(), eventPrefix+"0", nil, jetstream.WithMsgID(id))).Duplicate
			}
			const gap = time.Second
			isRepeat("older")
			time.Sleep(gap) // the server tells ids apart by their age alone
			isRepeat("newer")
			events := must(s.streamInfo(t.Context(), eventsStream))
			events.State.FirstSeq, events.State.LastSeq = c.first, c.last
			events.TimeStamp = events.TimeStamp.Add(gap - requestTimeout) // leaves a margin of gap
			j := &janitor{Store: s, forgetAt: 1}
			if err := j.forgetRepeats(t.Context(), events); err != nil {
				t.Fatal(err)
			}
			if window := must(s.streamInfo(t.Context(), eventsStream)).Config.Duplicates; window != repeatWindow || isRepeat("older") == c.forgotten || !isRepeat("newer") {
				t.Errorf("the window is %v, or the wrong ids are known", window)
			}
		})
	}
}

func TestJanitorWidensAWindowThatACrashLeftNarrow(t *testing.T) {
	t.Parallel()
	s := newStore(t, Layout{})
	config := must(s.streamInfo(t.Context(), eventsStream)).Config
	config.Duplicates = time.Minute
	must(s.js.UpdateStream(t.Context(), config))
	runJanitor(t, s)
	eventually(t, "the window is whole", func() bool { return must(s.streamInfo(t.Context(), eventsStream)).Config.Duplicates == repeatWindow })
}
