package streams

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/share"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/repeats"
	"github.com/sluice/sluice/streams/internal/storetest"
)

func TestABackupCarriesTheIDsOfEventsThatAreGone(t *testing.T) {
	t.Parallel()
	ctx, s, meter := t.Context(), newStore(t, Layout{}), func(string, int, int) {}
	id := pipeline.DigestOf("an event")
	e := pipeline.QueueEnvelope{ID: id.String(), Namespace: "crm", Payload: []byte("1")}
	must(s.client.JetStream().Publish(ctx, layout.Subject(layout.EventPrefix, 0), must(e.MarshalJSON())))
	index := must(repeats.Open(ctx, s.client, s.layout.RepeatsBytes(), time.Now()))
	defer index.Close()
	err := errors.Join(index.Maintain(ctx, time.Now(), 2), s.client.Stream(layout.Events).Purge(ctx, "", 2))
	if err != nil {
		t.Fatal(err)
	}
	var backup bytes.Buffer
	must(s.Backup(ctx, &backup, meter))

	nc, log := storetest.Connect(t)
	must(Restore(ctx, nc, must(zip.NewReader(bytes.NewReader(backup.Bytes()), int64(backup.Len()))), 0, meter, log))
	restored := must(repeats.Open(ctx, must(Open(ctx, nc, log)).client, s.layout.RepeatsBytes(), time.Now()))
	defer restored.Close()
	if !restored.Has(id) {
		t.Error("the id is forgotten")
	}
}

func TestProducersAreShutOutWhileTheirNamespaceCrowdsTheInbox(t *testing.T) {
	t.Parallel()
	s := newStore(t, Layout{})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		s.RunJanitor(t.Context(), JanitorConfig{
			Namespaces: func() []string { return []string{"crm", "shop"} },
			DeadBytes:  func(context.Context) (map[share.Key]int64, error) { return nil, nil },
		})
	})
	takes := func(namespace string) bool {
		subject := layout.ProducerPrefix + namespace
		_, err := s.client.JetStream().Publish(t.Context(), subject, nil, jetstream.WithRetryAttempts(0))
		return err == nil
	}
	storetest.Eventually(t, "only crm is shut out", func() bool {
		err := s.Conn().Publish(layout.PressureSubject, []byte(`{"full":["crm"]}`))
		return err == nil && !takes("crm") && takes("shop")
	})
	storetest.Eventually(t, "the notice has lapsed", func() bool { return takes("crm") })
}
