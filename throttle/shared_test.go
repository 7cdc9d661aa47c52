package throttle_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/testenv"
	"github.com/sluice/sluice/throttle"
)

const (
	bucketName = "QUOTA"
	// replicaEnv makes the test binary a replica of BenchmarkThreeProcesses.
	replicaEnv = "THROTTLE_REPLICA_OF"
)

func TestMain(m *testing.M) {
	if url := os.Getenv(replicaEnv); url != "" {
		if err := runReplica(url); err != nil {
			log.Fatal(err)
		}
		return
	}
	leak.Check(m)
}

func bucket(t testing.TB, server *testenv.NATSServer, replicas int) jetstream.KeyValue {
	t.Helper()
	js, err := jetstream.New(server.Connect(t))
	if err != nil {
		t.Fatal(err)
	}
	kv, err := js.CreateOrUpdateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: bucketName, Replicas: replicas})
	if err != nil {
		t.Fatal(err)
	}
	return kv
}

func shared(t *testing.T, kv jetstream.KeyValue, limits ...throttle.Limit) *throttle.Throttler {
	t.Helper()
	throttler, err := throttle.NewShared(t.Context(), fixed(limits...), kv)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(throttler.Close)
	return throttler
}

// admitted has each throttler try many calls that may not wait long, and
// counts those that got through.
func admitted(t *testing.T, tries int, throttlers ...*throttle.Throttler) int {
	t.Helper()
	var group sync.WaitGroup
	passed := make(chan struct{}, tries*len(throttlers))
	for _, throttler := range slices.Repeat(throttlers, tries) {
		group.Go(func() {
			_, _, err := throttler.Reserve(t.Context(), throttle.Call{Credential: "crm", MaxWait: time.Minute})
			if _, busy := errors.AsType[*throttle.BusyError](err); err == nil {
				passed <- struct{}{}
			} else if !busy {
				t.Error(err)
			}
		})
	}
	group.Wait()
	return len(passed)
}

func TestReplicasShareOneBudgetThatOutlivesThem(t *testing.T) {
	servers := testenv.Cluster(t)
	daily := limit(100, 24*time.Hour)
	var replicas []*throttle.Throttler
	for _, server := range servers {
		replicas = append(replicas, shared(t, bucket(t, server, 3), daily))
	}
	// A ticket that a slow store hands over too late is lost, and never reused.
	if n := admitted(t, 50, replicas...); n > 100 || n < 90 {
		t.Errorf("%d calls were admitted under %s", n, daily)
	}
	if n := admitted(t, 5, shared(t, bucket(t, servers[0], 3), daily)); n > 0 {
		t.Errorf("a new replica got %d more calls", n)
	}
}

func TestBlocksKeepTheLimit(t *testing.T) {
	server, l := testenv.NATS(t), limit(5000, 10*time.Second)
	kv := bucket(t, server, 1)
	var (
		group sync.WaitGroup
		calls [3][]time.Time
	)
	for i := range calls {
		throttler := shared(t, bucket(t, server, 1), l)
		group.Go(func() {
			for range 3000 {
				wait, _ := reserve(t, throttler, throttle.Call{})
				calls[i] = append(calls[i], time.Now().Add(wait))
			}
		})
	}
	group.Wait()
	all := slices.Concat(calls[:]...)
	if most := peak(all, l.Per); most > l.Calls {
		t.Errorf("%d calls in one window of %s", most, l)
	}
	status, err := kv.Status(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if writes := status.(*jetstream.KeyValueBucketStatus).StreamInfo().State.LastSeq; int(writes) > len(all)/3 {
		t.Errorf("%d calls took %d writes", len(all), writes)
	}
}

// In a synctest bubble the clock reads the year 2000, and stands still while
// the replica talks to the server. So that replica's clock is decades off.
func TestClockSkewMultipliesNoQuota(t *testing.T) {
	kv := bucket(t, testenv.NATS(t), 1)
	hourly := limit(10, time.Hour)
	if n := admitted(t, 6, shared(t, kv, hourly)); n != 6 {
		t.Fatalf("%d of the first 6 calls were admitted", n)
	}
	remote := outside(t, kv)
	synctest.Test(t, func(t *testing.T) {
		if n := admitted(t, 10, shared(t, remote, hourly)); n != 4 {
			t.Errorf("a replica in %d got %d of the 4 calls left", time.Now().Year(), n)
		}
	})
	if n := admitted(t, 10, shared(t, kv, hourly)); n != 0 {
		t.Errorf("the skewed replica's calls were forgotten: %d more were admitted", n)
	}
}

// An outsideBucket makes its requests outside any synctest bubble, where the
// NATS client belongs. It has no holds to watch.
type outsideBucket struct {
	jetstream.KeyValue
	jobs chan func()
}

func outside(t *testing.T, kv jetstream.KeyValue) outsideBucket {
	b := outsideBucket{kv, make(chan func())}
	go func() {
		for job := range b.jobs {
			job()
		}
	}()
	t.Cleanup(func() { close(b.jobs) })
	return b
}

func (b outsideBucket) do(job func()) {
	var done sync.Mutex // Unlike a channel, it may cross the bubble's edge.
	done.Lock()
	b.jobs <- func() { defer done.Unlock(); job() }
	done.Lock()
	defer done.Unlock()
}

func (b outsideBucket) Get(_ context.Context, key string) (entry jetstream.KeyValueEntry, err error) {
	b.do(func() { entry, err = b.KeyValue.Get(context.Background(), key) })
	return entry, err
}

func (b outsideBucket) Put(_ context.Context, key string, value []byte) (revision uint64, err error) {
	b.do(func() { revision, err = b.KeyValue.Put(context.Background(), key, value) })
	return revision, err
}

func (b outsideBucket) Update(_ context.Context, key string, value []byte, last uint64) (revision uint64, err error) {
	b.do(func() { revision, err = b.KeyValue.Update(context.Background(), key, value, last) })
	return revision, err
}

func (outsideBucket) Watch(context.Context, string, ...jetstream.WatchOpt) (jetstream.KeyWatcher, error) {
	return endedWatch{}, nil
}

type endedWatch struct{}

func (endedWatch) Stop() error { return nil }

func (endedWatch) Updates() <-chan jetstream.KeyValueEntry {
	updates := make(chan jetstream.KeyValueEntry)
	close(updates)
	return updates
}

func TestHoldReachesRunningAndNewReplicas(t *testing.T) {
	server := testenv.NATS(t)
	running := shared(t, bucket(t, server, 1))
	if err := shared(t, bucket(t, server, 1)).Hold(t.Context(), "CRM", "a.b *>", time.Hour, "429"); err != nil {
		t.Fatal(err)
	}
	held := func(throttler *throttle.Throttler) bool {
		busy, ok := errors.AsType[*throttle.BusyError](
			throttler.Wait(t.Context(), throttle.Call{Credential: "crm", Account: "a.b *>", MaxWait: time.Second}),
		)
		return ok && busy.Reason == "429" && busy.Wait.Round(10*time.Minute) == time.Hour
	}
	if !held(shared(t, bucket(t, server, 1))) {
		t.Error("a new replica is not held")
	}
	testenv.Eventually(t, "the running replica is held", func() bool { return held(running) })
}

func TestAStoredHoldNamesNobodyAndACopyEndsWithIt(t *testing.T) {
	kv := bucket(t, testenv.NATS(t), 1)
	throttler, call := shared(t, kv), throttle.Call{Credential: "crm", Account: "acme"}
	const d = 300 * time.Millisecond
	if err := errors.Join(
		throttler.Hold(t.Context(), call.Credential, call.Account, d, "429"),
		throttler.Wait(t.Context(), call),
	); err != nil {
		t.Fatal(err)
	}
	keys, err := kv.Keys(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, key := range keys {
		entry, err := kv.Get(t.Context(), key)
		if err != nil {
			t.Fatal(err)
		}
		if stored := key + string(entry.Value()); strings.Contains(stored, call.Account) {
			t.Errorf("the account is named in %s", stored)
		}
		if _, err := kv.Put(t.Context(), key, entry.Value()); err != nil { // as a restore does
			t.Fatal(err)
		}
	}
	if wait, _, err := shared(t, kv).Reserve(t.Context(), call); err != nil || wait > d/3 {
		t.Errorf("after the hold's end, a call waits %v (%v)", wait, err)
	}
}

func TestAQuotaGoesOnAfterItsKeysExpire(t *testing.T) {
	js, err := jetstream.New(testenv.NATS(t).Connect(t))
	if err != nil {
		t.Fatal(err)
	}
	kv, err := js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: bucketName, TTL: time.Second})
	if err != nil {
		t.Fatal(err)
	}
	throttler := shared(t, kv, limit(10, 100*time.Millisecond))
	for range 2 {
		saturate(t, throttler, 3)
		testenv.Eventually(t, "the bucket is empty", func() bool {
			status, err := kv.Status(t.Context())
			return err == nil && status.Values() == 0
		})
	}
}

func TestCallsWaitWhileTheStoreIsDown(t *testing.T) {
	server := testenv.NATS(t)
	throttler := shared(t, bucket(t, server, 1), limit(100, time.Hour))
	saturate(t, throttler, 1)
	server.Stop()

	patient := make(chan error, 1)
	go func() { patient <- throttler.Wait(t.Context(), throttle.Call{}) }()
	err := throttler.Wait(t.Context(), throttle.Call{MaxWait: time.Millisecond})
	if busy, ok := errors.AsType[*throttle.BusyError](
		err,
	); !ok || !strings.Contains(busy.Reason, "cannot be reached") ||
		len(patient) > 0 {
		t.Errorf("without the store one call got %v, and %d went through", err, len(patient))
	}
	server.Start(t)
	if err := <-patient; err != nil {
		t.Error(err)
	}
}

func TestAWatchThatCannotBeRenewedShows(t *testing.T) {
	conn := testenv.NATS(t).Connect(t)
	js, err := jetstream.New(conn)
	if err != nil {
		t.Fatal(err)
	}
	kv, err := js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: bucketName})
	if err != nil {
		t.Fatal(err)
	}
	throttler := shared(t, kv)
	if err := throttler.Err(); err != nil {
		t.Fatal(err)
	}
	conn.Close()
	testenv.Eventually(t, "Err names it", func() bool { return errors.Is(throttler.Err(), nats.ErrConnectionClosed) })
}

func TestNewerStoredValueIsRefused(t *testing.T) {
	kv := bucket(t, testenv.NATS(t), 1)
	throttler := shared(t, kv, limit(100, time.Hour))
	saturate(t, throttler, 1)
	keys, err := kv.Keys(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, key := range keys {
		if _, err := kv.PutString(t.Context(), key, `{"v":99}`); err != nil {
			t.Fatal(err)
		}
	}
	if err := throttler.Wait(t.Context(), throttle.Call{}); err == nil || !strings.Contains(err.Error(), "version 99") {
		t.Errorf("Wait returned %v", err)
	}
}

func TestANewerHoldStopsAStartAndHidesNoOther(t *testing.T) {
	kv := bucket(t, testenv.NATS(t), 1)
	running, other := shared(t, kv), shared(t, kv)
	if _, err := kv.PutString(t.Context(), "hold.newer", `{"v":99}`); err != nil {
		t.Fatal(err)
	}
	if _, err := throttle.NewShared(
		t.Context(),
		fixed(),
		kv,
	); err == nil ||
		!strings.Contains(err.Error(), "version 99") {
		t.Errorf("NewShared returned %v", err)
	}
	if err := other.Hold(t.Context(), "crm", "", time.Hour, "429"); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the running replica is held", func() bool {
		return running.Wait(t.Context(), throttle.Call{Credential: "crm", MaxWait: time.Second}) != nil
	})
}

// A gatedBucket stops each Get of a quota until it is let through, or failed.
type gatedBucket struct {
	jetstream.KeyValue
	gate chan bool
}

func (b gatedBucket) Get(ctx context.Context, key string) (jetstream.KeyValueEntry, error) {
	if strings.HasPrefix(key, "quota.") {
		b.gate <- true
		if !<-b.gate {
			return nil, errors.New("away")
		}
	}
	return b.KeyValue.Get(ctx, key)
}

func TestALimitMayFallBelowTheCostOfAWaitingCall(t *testing.T) {
	kv := gatedBucket{bucket(t, testenv.NATS(t), 1), make(chan bool)}
	calls, asked := make(chan int, 2), make(chan struct{}, 2)
	throttler, err := throttle.NewShared(t.Context(), throttle.LimitProviderFunc(func(string, string) []throttle.Limit {
		asked <- struct{}{}
		return []throttle.Limit{limit(<-calls, time.Hour)}
	}), kv)
	if err != nil {
		t.Fatal(err)
	}
	defer throttler.Close()
	done := make(chan error, 2)
	reserve := func(cost, limit int) {
		calls <- limit
		go func() {
			_, _, err := throttler.Reserve(t.Context(), throttle.Call{Cost: cost})
			done <- err
		}()
		<-asked
	}
	reserve(50, 100)
	<-kv.gate
	reserve(1, 10)
	kv.gate <- false // so the first call starts over, under the new limit
	for range 2 {
		<-kv.gate
		kv.gate <- true
		if err := <-done; err != nil {
			t.Error(err)
		}
	}
}

var fastLimit = limit(5000, time.Second)

// BenchmarkThreeProcesses reports how much of 5000/1s three processes use.
func BenchmarkThreeProcesses(b *testing.B) {
	server := testenv.NATS(b)
	bucket(b, server, 1)
	for b.Loop() {
		var outputs [3]bytes.Buffer
		var group sync.WaitGroup
		for i := range outputs {
			replica := exec.CommandContext(b.Context(), os.Args[0])
			replica.Env, replica.Stdout, replica.Stderr = append(
				os.Environ(),
				replicaEnv+"="+server.URL(),
			), &outputs[i], os.Stderr
			group.Go(func() {
				if err := replica.Run(); err != nil {
					b.Error(err)
				}
			})
		}
		group.Wait()
		var all []time.Time
		for i := range outputs {
			var calls []time.Time
			if err := json.Unmarshal(outputs[i].Bytes(), &calls); err != nil {
				b.Fatal(err)
			}
			all = append(all, calls...)
		}
		b.ReportMetric(float64(peak(all, fastLimit.Per)), "peak-calls/s")
		b.ReportMetric(100*float64(len(all))/all[len(all)-1].Sub(all[0]).Seconds()/float64(fastLimit.Calls), "%used")
	}
}

// runReplica calls as fast as it may for some seconds, and prints when it did.
func runReplica(url string) error {
	nc, err := nats.Connect(url)
	if err != nil {
		return err
	}
	js, err := jetstream.New(nc)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	kv, err := js.KeyValue(ctx, bucketName)
	if err != nil {
		return err
	}
	throttler, err := throttle.NewShared(ctx, fixed(fastLimit), kv)
	if err != nil {
		return err
	}
	var calls []time.Time
	for throttler.Wait(ctx, throttle.Call{}) == nil {
		calls = append(calls, time.Now())
	}
	return json.NewEncoder(os.Stdout).Encode(calls)
}
