package inbox

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/intake"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/storetest"
)

func TestRepeatsAreDroppedAndCounted(t *testing.T) {
	t.Parallel()
	r := newRig(t, layout.Layout{})
	stop := r.read()
	r.post(slices.Concat(numbered("crm", 0, 5), numbered("crm", 3, 7)))
	r.awaitUnread(0)
	stop()
	r.post(numbered("crm", 0, 12))
	r.read()
	r.awaitUnread(0)
	r.checkNumbered("crm", 12)
	if got := r.dropped.Load(); got != 2+10 {
		t.Errorf("counted %d repeats", got)
	}
}

// A reader that dies has stored events and not yet trimmed the inbox.
func TestASuccessorNeitherStoresNorCountsInputAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, layout.Layout{})
	events := numbered("crm", 0, 20)
	r.post(events)
	for _, e := range must(frameEvents(events[:8])) {
		must(r.Client.JetStream().Publish(t.Context(), layout.Subject(layout.EventPrefix, 0), e.envelope))
	}
	r.read()
	r.awaitUnread(0)
	r.checkNumbered("crm", 20)
	if got := r.dropped.Load(); got != 0 {
		t.Errorf("counted %d repeats", got)
	}
}

func TestReadersThatStopAtAnyMomentStoreEachEventOnceAndInOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, layout.Layout{})
	random := rand.New(rand.NewPCG(1, 2))
	sent := map[string]int{}
	for range 25 {
		stop := r.read()
		for range random.IntN(8) {
			namespace := []string{"crm", "shop"}[random.IntN(2)]
			n := []int{1, 3, 40, 700}[random.IntN(4)]
			if random.IntN(2) == 0 {
				r.produce(namespace, sent[namespace], n, 0)
			} else {
				r.post(numbered(namespace, sent[namespace], n))
			}
			sent[namespace] += n
		}
		time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
		stop()
	}
	r.read()
	r.awaitUnread(0)
	r.checkNumbered("crm", sent["crm"])
	r.checkNumbered("shop", sent["shop"])
}

func TestAFormerReaderCannotStoreWhatItsSuccessorHas(t *testing.T) {
	t.Parallel()
	for _, n := range []int{1, 5, 50} { // alone, in a fast batch, in an atomic one
		r := newRig(t, layout.Layout{})
		held, ctx := storetest.Lease(t, 0)
		former := must(openEventWriter(ctx, &reader{inbox: r.inbox, lease: held, status: r.Loops.Add("store")}))
		defer former.index.Close()
		r.read()
		r.post(numbered("crm", 0, n))
		r.awaitUnread(0)
		if err := former.write(ctx, must(frameEvents(numbered("crm", 0, n))), true); err == nil {
			t.Errorf("it stored %d events again", n)
		}
		if err := former.store(ctx, must(frameEvents(numbered("crm", 0, n+2)))); err != nil {
			t.Fatal(err)
		}
		r.checkNumbered("crm", n+2)
	}
}

func TestInputGetsThroughBesideAReplayThatNeverPauses(t *testing.T) {
	t.Parallel()
	r := newRig(t, layout.Layout{})
	r.read()
	replayed := must(frameEvents(numbered("old", 0, 1)))[0].envelope
	stop := r.background(func(ctx context.Context) {
		for ctx.Err() == nil {
			m := &nats.Msg{Subject: layout.Subject(layout.EventPrefix, 0), Data: replayed}
			_, _ = r.Client.Stream(layout.Events).Publish(ctx, m) // it fails only at the end
		}
	})
	events := numbered("crm", 0, 600)
	events[300].Payload = fmt.Appendf(nil, "%q", strings.Repeat("x", 2*jet.MaxInline))
	for body := range slices.Chunk(events, 100) {
		r.post(body)
	}
	r.awaitUnread(0)
	stop()
	r.checkNumbered("crm", len(events))
}

func TestAQuietNamespaceOvertakesAFloodThatCameBeforeIt(t *testing.T) {
	t.Parallel()
	floods := map[string]func(r *rig) (events int){
		"from producers": func(r *rig) int {
			for i := range 60 {
				r.produce("crm", 100*i, 100, 1000)
			}
			return 6000
		},
		"of large bodies": func(r *rig) int {
			r.produce("crm", 0, 1, 0)
			events := numbered("crm", 1, 30)
			for i := range events {
				events[i].Payload = fmt.Appendf(nil, "%q", strings.Repeat("x", jet.MaxInline))
				r.post(events[i : i+1])
			}
			return 31
		},
	}
	for name, flood := range floods {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, layout.Layout{MaxStore: 100 << 20}) // the flood is past the reader's memory
			flooded := flood(r)
			r.post(numbered("shop", 0, 1))
			r.readAllFirst()
			r.read()
			r.awaitUnread(0)
			r.checkNumbered("crm", flooded)
			place := slices.IndexFunc(r.events(), func(e pipeline.QueueEnvelope) bool { return e.Namespace == "shop" })
			if place < 0 || place > min(turnEvents, flooded/10) {
				t.Errorf("the quiet event is in place %d", place)
			}
		})
	}
}

func TestAFloodOfSmallEventsDoesNotStarveALargeOne(t *testing.T) {
	t.Parallel()
	r := newRig(t, layout.Layout{})
	r.produce("crm", 0, 3000, 0)
	r.produce("shop", 0, 1, 0)
	large := numbered("shop", 1, 1)
	large[0].Payload = fmt.Appendf(nil, "%q", strings.Repeat("x", jet.MaxInline))
	r.post(large)
	r.readAllFirst()
	r.read()
	r.awaitUnread(0)
	r.checkNumbered("shop", 2)
	place := slices.IndexFunc(r.events(), func(e pipeline.QueueEnvelope) bool { return e.ID == large[0].ID })
	if place > 2*turnEvents+1 {
		t.Errorf("the large event is in place %d", place)
	}
}

func TestOnlyANamespacePastItsShareIsSlowedAndThenRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, layout.Layout{MaxStore: layout.MinMaxStore})
	release := make(chan struct{})
	r.beforeMapping = func(ctx context.Context, _ intake.Message) {
		select {
		case <-release:
		case <-ctx.Done():
		}
	}
	r.read()
	sent := 0
	floodUntil := func(what string, names func(*heardNotice) []string) {
		for ; !slices.Contains(names(r.writer.pressure.latest.Load()), "crm"); sent++ {
			r.produce("crm", sent, 1, 64<<10) // which fails if the inbox fills first
			time.Sleep(noticeDelay)
		}
		if got := names(r.writer.pressure.latest.Load()); len(got) != 1 {
			t.Fatalf("%v are %s", got, what)
		}
	}

	floodUntil("slowed", func(n *heardNotice) []string { return n.Slowed })
	began := time.Now()
	r.post(numbered("crm", sent, 1))
	sent++
	if took := time.Since(began); took < maxSlowdown {
		t.Errorf("the flood was answered in %v", took)
	}
	floodUntil("full", func(n *heardNotice) []string { return n.Full })
	if err := r.writer.Append(t.Context(), numbered("crm", sent, 1)); !errors.Is(err, intake.ErrNamespaceFull) {
		t.Errorf("the flood got %v", err)
	}
	r.post(numbered("shop", 0, 1))

	close(release)
	r.awaitUnread(0)
	storetest.Eventually(t, "nobody is named", func() bool { return r.writer.pressure.latest.Load().equal(notice{}) })
	r.checkNumbered("crm", sent)
	r.checkNumbered("shop", 1)
}

func TestAnUnreadablePacksInputWaitsInOrderAndBlocksNobody(t *testing.T) {
	t.Parallel()
	r := newRig(t, layout.Layout{})
	r.crmUnreadable.Store(true)
	r.produce("crm", 0, 2, 0)
	r.produce("shop", 0, 2, 0)
	// Another replica may be able to read the pack, and take its webhooks.
	shared := must(appendToFrame(nil, slices.Concat(numbered("crm", 2, 1), numbered("shop", 2, 1))))
	must(r.Client.JetStream().Publish(t.Context(), layout.FrameSubject, packFrame(nil, shared)))
	r.post(numbered("shop", 3, 1))
	stop := r.read()
	r.awaitUnread(2)
	storetest.Eventually(t, "it shows", func() bool { return r.troubled("crm: message 1: the installed pack") })
	stop()

	r.read()
	r.produce("crm", 3, 1, 0)
	r.produce("shop", 4, 1, 0)
	r.awaitUnread(3)
	r.checkNumbered("shop", 5)
	r.checkNumbered("crm", 0)
	if unread := must(r.inbox.Unread(t.Context())); unread.Count != 3 || unread.Sequence != 1 || unread.Age <= 0 {
		t.Errorf("unread is %+v", unread)
	}

	r.crmUnreadable.Store(false)
	r.awaitUnread(0)
	r.checkNumbered("crm", 4)
	r.checkNumbered("shop", 5)
	storetest.Eventually(t, "the trouble is over", func() bool { return len(r.Loops.Troubles()) == 0 })
}

func TestAFrameOfALaterVersionStaysAndShows(t *testing.T) {
	t.Parallel()
	r := newRig(t, layout.Layout{})
	r.read()
	must(r.Client.JetStream().Publish(t.Context(), layout.FrameSubject, laterFrame()))
	r.post(numbered("crm", 0, 3))
	r.awaitUnread(1)
	r.checkNumbered("crm", 3)
	storetest.Eventually(t, "it shows", func() bool { return r.troubled("upgrade") })

	if err := r.inbox.stream.Remove(t.Context(), 1); err != nil {
		t.Fatal(err)
	}
	storetest.Eventually(t, "its removal ends the trouble", func() bool { return len(r.Loops.Troubles()) == 0 })
}

func TestAFullEventsStreamShowsAndLosesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, layout.Layout{})
	config := r.Info(layout.Events).Config
	room := config.MaxBytes
	config.MaxBytes = 1000
	must(r.Client.JetStream().UpdateStream(t.Context(), config))
	r.read()
	r.post(numbered("crm", 0, 10))
	storetest.Eventually(t, "it shows", func() bool { return r.troubled(layout.Events) })
	config.MaxBytes = room
	must(r.Client.JetStream().UpdateStream(t.Context(), config))
	r.awaitUnread(0)
	r.checkNumbered("crm", 10)
	storetest.Eventually(t, "the trouble is over", func() bool { return len(r.Loops.Troubles()) == 0 })
}

func TestARepeatThatOnlyTheServerStillKnowsBlocksNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, layout.Layout{})
	held, ctx := storetest.Lease(t, 0)
	w := must(openEventWriter(ctx, &reader{inbox: r.inbox, lease: held, status: r.Loops.Add("store")}))
	defer w.index.Close()
	events := must(frameEvents(numbered("crm", 0, 1)))
	for range 2 { // write does not ask the index, which is as if that had forgotten
		if err := w.write(ctx, events, false); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.write(ctx, must(frameEvents(numbered("crm", 1, 1))), true); err != nil {
		t.Fatal(err)
	}
	r.checkNumbered("crm", 2)
}
