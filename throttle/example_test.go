package throttle_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/throttle"
)

func ExampleThrottler_Throttle() {
	throttler := throttle.New(throttle.LimitProviderFunc(func(_, _ string) []throttle.Limit {
		return []throttle.Limit{{Calls: 2, Per: time.Minute}}
	}))
	for _, credential := range []string{"crm", "CRM", "Crm"} {
		wait, release, err := throttler.Throttle(context.Background(), credential, "read")
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("wait", wait.Round(10*time.Second))
		release() // We abandon each call, so the third gets the place of the second.
	}
	// Output:
	// wait 0s
	// wait 30s
	// wait 30s
}

func ExampleThrottler_Wait() {
	throttler := throttle.New(throttle.LimitProviderFunc(func(_, _ string) []throttle.Limit {
		return []throttle.Limit{{Calls: 1000, Per: 24 * time.Hour}}
	}))
	call := throttle.Call{Credential: "crm", Account: "acme", Cost: 400, MaxWait: time.Second}
	for range 3 {
		if busy, ok := errors.AsType[*throttle.BusyError](throttler.Wait(context.Background(), call)); ok {
			fmt.Println("come back in", busy.Wait.Round(time.Hour))
		} else {
			fmt.Println("call")
		}
	}
	// Output:
	// call
	// call
	// come back in 24h0m0s
}

func ExampleNewShared() {
	ctx := context.Background()
	nc, err := nats.Connect(nats.DefaultURL)
	if err != nil {
		log.Fatal(err)
	}
	js, err := jetstream.New(nc)
	if err != nil {
		log.Fatal(err)
	}
	kv, err := js.CreateOrUpdateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: "QUOTA", TTL: 7 * 24 * time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	limits := throttle.LimitProviderFunc(func(_, _ string) []throttle.Limit {
		return []throttle.Limit{{Calls: 100, Per: 10 * time.Second}, {Calls: 250_000, Per: 24 * time.Hour}}
	})
	throttler, err := throttle.NewShared(ctx, limits, kv)
	if err != nil {
		log.Fatal(err)
	}
	defer throttler.Close()

	if throttler.Wait(ctx, throttle.Call{Credential: "crm"}) == nil {
		fmt.Println("this call is within the limits of all replicas together")
	}
}
