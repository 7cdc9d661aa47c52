package inbox

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/intake"
	"github.com/sluice/sluice/internal/loop"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/room"
	"github.com/sluice/sluice/streams/internal/storetest"
)

// A rig is an inbox on a real server, with a real intake for the namespaces crm and shop.
type rig struct {
	*storetest.Store
	t      testing.TB
	inbox  *Inbox
	writer *Writer

	intakes map[string]*intake.Intake
	// crmUnreadable is the state of that pack.
	crmUnreadable atomic.Bool
	// beforeMapping, if set, is called for each producer's message.
	beforeMapping   func(ctx context.Context, m intake.Message)
	mapped, dropped atomic.Int64
}

func newRig(t testing.TB, shape layout.Layout) *rig { return rigOn(t, storetest.New(t, shape)) }

func rigOn(t testing.TB, s *storetest.Store) *rig {
	r := &rig{Store: s, t: t, intakes: map[string]*intake.Intake{}}
	for _, namespace := range []string{"crm", "shop"} {
		text := `{namespace: ` + namespace + `, webhook: false,
			envelope: {eventKind: .type, eventId: .id, rules: [{match: "*", objectKind: contact, sourceId: .id}]}}`
		r.intakes[namespace] = must(intake.NewIntake(must(pack.Parse("pack.yaml", []byte(text))), nil))
	}
	r.inbox = New(s.Client, s.Layout, room.NewGate(s.State, s.Loops), s.Loops)
	r.writer = r.inbox.NewWriter()
	r.background(r.writer.Run)
	return r
}

func (r *rig) background(run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	r.t.Cleanup(stop)
	return stop
}

// read starts a reader.
func (r *rig) read() (stop func()) {
	held, _ := storetest.Lease(r.t, 0)
	return r.background(func(ctx context.Context) { r.inbox.Read(ctx, held, r, r) })
}

// readAllFirst holds the first producer's message back until the reader has read
// all that the inbox has now, as a slow write would.
func (r *rig) readAllFirst() {
	last := r.Info(layout.Inbox).State.LastSeq
	r.beforeMapping = func(ctx context.Context, _ intake.Message) {
		for ctx.Err() == nil {
			consumer, err := r.inbox.stream.Consumer(ctx, layout.InboxConsumer)
			if err == nil && consumer.AckFloor.Stream >= last {
				return
			}
			time.Sleep(time.Millisecond)
		}
	}
}

func (r *rig) Intake(namespace string) (*intake.Intake, error) {
	switch {
	case r.intakes[namespace] == nil:
		return nil, pipeline.ErrPackMissing
	case namespace == "crm" && r.crmUnreadable.Load():
		return nil, pipeline.ErrPackUnreadable
	}
	return r.intakes[namespace], nil
}

func (r *rig) Refresh(context.Context) error { return nil }

func (r *rig) MapMessage(ctx context.Context, m intake.Message) ([]pipeline.QueueEnvelope, error) {
	if r.beforeMapping != nil {
		r.beforeMapping(ctx, m)
	}
	return (&intake.Ingest{Intakes: r}).MapMessage(ctx, m)
}

func (r *rig) Mapped(_ string, events int) { r.mapped.Add(int64(events)) }
func (r *rig) Dropped(string, []byte)      { r.dropped.Add(1) }

// numbered returns n events whose eventIds count from first.
func numbered(namespace string, first, n int) []pipeline.QueueEnvelope {
	events := make([]pipeline.QueueEnvelope, n)
	for i := range events {
		id := strconv.Itoa(first + i)
		events[i] = pipeline.QueueEnvelope{
			ID: pipeline.DigestOf(namespace, id).String(), Namespace: namespace, EventID: id,
			ObjectKind: "contact", SourceID: id, Payload: []byte("{}"),
		}
	}
	return events
}

// post stores events as a webhook would.
func (r *rig) post(events []pipeline.QueueEnvelope) {
	r.t.Helper()
	if err := r.writer.Append(r.t.Context(), events); err != nil {
		r.t.Fatal(err)
	}
}

// produce publishes one message of n items, whose ids count from first.
func (r *rig) produce(namespace string, first, n, padding int) {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(`{"type":"changed","id":%d,"text":%q}`, first+i, strings.Repeat("x", padding))
	}
	body := "[" + strings.Join(items, ",") + "]"
	must(r.Client.JetStream().Publish(r.t.Context(), layout.ProducerPrefix+namespace, []byte(body)))
}

// awaitUnread waits until the inbox holds n messages.
func (r *rig) awaitUnread(n int) {
	r.t.Helper()
	storetest.Eventually(r.t, fmt.Sprint("the inbox holds ", n, " messages"), func() bool {
		return r.Info(layout.Inbox).State.Msgs == uint64(n)
	})
}

// events returns the stored ones, in order.
func (r *rig) events() (events []pipeline.QueueEnvelope) {
	r.t.Helper()
	stream := r.Client.Stream(layout.Events)
	err := stream.Range(r.t.Context(), 1, r.Info(layout.Events).State.LastSeq, func(m jet.Message) error {
		e, err := pipeline.DecodeQueueEnvelope(must(stream.Body(r.t.Context(), m)))
		events = append(events, e)
		return err
	})
	if err != nil {
		r.t.Fatal(err)
	}
	return events
}

// checkNumbered checks that a namespace has the events 0 to n-1, each once and in order.
func (r *rig) checkNumbered(namespace string, n int) {
	r.t.Helper()
	own := slices.DeleteFunc(r.events(), func(e pipeline.QueueEnvelope) bool { return e.Namespace != namespace })
	for i, e := range own {
		if e.EventID != strconv.Itoa(i) {
			r.t.Fatalf("%s has event %q in place %d", namespace, e.EventID, i)
		}
	}
	if len(own) != n {
		r.t.Fatalf("%s has %d events, want %d", namespace, len(own), n)
	}
}

// troubled reports whether a loop's trouble has some text in it.
func (r *rig) troubled(text string) bool {
	return slices.ContainsFunc(r.Loops.Troubles(), func(t loop.Trouble) bool { return strings.Contains(t.Error, text) })
}
