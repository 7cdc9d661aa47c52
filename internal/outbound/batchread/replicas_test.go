package batchread_test

import (
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/internal/rig/standin"
	"github.com/sluice/sluice/testenv"
	"github.com/sluice/sluice/throttle"
)

func TestReplicasKeepOneRollingLimit(t *testing.T) {
	crm := &standin.CRM{MaxIDs: 1, Limit: 100, Window: 10 * time.Second}
	vendor := httptest.NewServer(crm)
	t.Cleanup(vendor.Close)
	server := testenv.NATS(t)

	var replicas sync.WaitGroup
	for i := range 3 {
		js, err := jetstream.New(server.Connect(t))
		if err != nil {
			t.Fatal(err)
		}
		kv, err := js.CreateOrUpdateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "QUOTA"})
		if err != nil {
			t.Fatal(err)
		}
		throttler, err := throttle.NewShared(t.Context(), fixed(throttle.Limit{Calls: crm.Limit, Per: crm.Window}), kv)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(throttler.Close)
		client := newClient(
			t,
			vendor.URL,
			strings.Replace(batchRead, "100", "1", 1),
			callout.Options{Throttler: throttler},
		)
		replicas.Go(func() { importContacts(t, client, crm, "a", 1000*i, 37) })
	}
	replicas.Wait()
	if usage := crm.Usage("a"); usage.Calls != 111 || usage.Throttled > 0 {
		t.Errorf("111 reads took %+v", usage)
	}
}
