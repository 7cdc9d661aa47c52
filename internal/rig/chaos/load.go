package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/rig/fleet"
)

const (
	senders = 48
	// A sender takes an object through up to maxVersions and turns to a new one,
	// so objects come to their ends all through the faults.
	maxVersions = 12
	meanPause   = 200 * time.Millisecond
	// One webhook in largeOneIn is too large for a NATS message.
	largeOneIn, largeSize = 400, 1200 << 10

	// A sender gives up on an answer after sendTimeout, and sends again.
	sendTimeout, resendAfter = 2 * time.Second, 100 * time.Millisecond
)

var webhooks = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: senders}}

// An event says that an object has reached a version.
type event struct {
	// Kind chooses the route.
	Kind    string `json:"kind"`
	Object  string `json:"object"`
	Version int    `json:"version"`
	Padding string `json:"padding,omitempty"`
}

// A transport offers Sluice a body once. It returns nil for an acknowledgement.
type transport func(ctx context.Context, body []byte) error

// post is a transport to any ingest replica, as a load balancer would be.
func (r *rig) post(ctx context.Context, body []byte) error {
	r.adding.Lock()
	replicas := r.replicas[ingest]
	r.adding.Unlock()
	return postTo(replicas[rand.IntN(len(replicas))])(ctx, body)
}

func postTo(replica *fleet.Process) transport {
	return func(ctx context.Context, body []byte) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, replica.Webhooks+"/hooks/chaos", bytes.NewReader(body))
		if err != nil {
			return err
		}
		response, err := webhooks.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("status %d, Retry-After %q", response.StatusCode, response.Header.Get("Retry-After"))
		}
		return nil
	}
}

// publish is a producer's transport.
func (r *rig) publish(ctx context.Context, body []byte) error {
	_, err := r.js.Publish(ctx, "sluice.in.chaos", body)
	return err
}

// send changes objects at the vendor, and offers their events as one body
// until that is acknowledged.
func (r *rig) send(ctx context.Context, via transport, events ...event) error {
	body, err := json.Marshal(events)
	if err != nil {
		return err
	}
	for _, e := range events {
		r.world.with(e.Object, func(h *history) { h.current = e.Version })
	}
	for {
		attempt, cancel := context.WithTimeout(ctx, sendTimeout)
		err := via(attempt, body)
		if cancel(); err == nil {
			break
		}
		if !concur.Sleep(ctx, resendAfter) {
			return fmt.Errorf("an event of %s was never acknowledged: %w", events[0].Object, err)
		}
	}
	for _, e := range events {
		r.world.with(e.Object, func(h *history) { h.acknowledged = e.Version })
	}
	return nil
}

// load sends events of every route, by both transports, until stop ends. Each
// waits for the one before it, so an object's order of arrival is known.
func (r *rig) load(ctx, stop context.Context, seed uint64) error {
	var group errgroup.Group
	for sender := range senders {
		group.Go(func() error {
			random := rand.New(rand.NewPCG(seed, uint64(sender)))
			kind, producer := []string{"plain", "coalesced", "read"}[sender%3], sender%4 == 0
			for n := 0; stop.Err() == nil; n++ {
				for version := range 1 + random.IntN(maxVersions) {
					e, via := event{Kind: kind, Object: fmt.Sprint(kind, "-", sender, "-", n), Version: version + 1}, r.post
					if producer {
						via = r.publish
					} else if random.IntN(largeOneIn) == 0 {
						e.Padding = strings.Repeat("x", largeSize)
					}
					if !concur.Sleep(stop, time.Duration(random.ExpFloat64()*float64(meanPause))) {
						return nil
					}
					if err := r.send(ctx, via, e); err != nil {
						return err
					}
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// sweepSize is so many objects that every partition is all but sure to get one.
const sweepSize = 128

// sweep sends the first version of new objects.
func (r *rig) sweep(ctx context.Context, via transport, prefix string) error {
	var group errgroup.Group
	for n := range sweepSize {
		group.Go(func() error {
			return r.send(ctx, via, event{Kind: "plain", Object: fmt.Sprint(prefix, "-", n), Version: 1})
		})
	}
	return group.Wait()
}
