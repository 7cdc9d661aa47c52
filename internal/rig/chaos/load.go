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

	"github.com/nats-io/nats.go"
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

// post is a transport to any ingest replica.
func (r *rig) post(ctx context.Context, body []byte) error { return r.Post(ctx, namespace, body) }

// Post offers a webhook to any ingest replica, as a load balancer would.
func (r *rig) Post(ctx context.Context, namespace string, body []byte) error {
	r.adding.Lock()
	replicas := r.replicas[ingest]
	r.adding.Unlock()
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	return postWebhook(ctx, replicas[rand.IntN(len(replicas))], namespace, body)
}

func postWebhook(ctx context.Context, replica *fleet.Process, namespace string, body []byte) error {
	url := replica.Webhooks + "/hooks/" + namespace
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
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

// producer is a transport over NATS, whose messages have odd headers. It is not
// safe for concurrent use.
func (r *rig) producer(random *rand.Rand) transport {
	return func(ctx context.Context, body []byte) error {
		m := &nats.Msg{Subject: "sluice.in." + namespace, Header: oddHeaders(random), Data: body}
		_, err := r.js.PublishMsg(ctx, m)
		return err
	}
}

// send changes objects at the vendor, and offers their events as one body
// until that is acknowledged.
func (r *rig) send(ctx context.Context, via transport, events ...event) error {
	body, err := json.Marshal(events)
	if err != nil {
		return err
	}
	for _, e := range events {
		r.world.with(e.Object, func(h *history) { h.kind, h.current = e.Kind, e.Version })
	}
	for {
		attempt, cancel := context.WithTimeout(ctx, sendTimeout)
		err := via(attempt, body)
		cancel()
		if err == nil {
			break
		}
		if !concur.Sleep(ctx, resendAfter) {
			return fmt.Errorf("an event of %s was never acknowledged: %w", events[0].Object, err)
		}
	}
	for _, e := range events {
		r.world.with(e.Object, func(h *history) { h.acknowledgedAt = append(h.acknowledgedAt, time.Now()) })
	}
	return nil
}

// load sends events of every route, by both transports, until stop ends.
func (r *rig) load(ctx, stop context.Context, seed uint64) error {
	var group errgroup.Group
	for sender := range senders {
		group.Go(func() error { return r.keepSending(ctx, stop, seed, sender) })
	}
	return group.Wait()
}

// keepSending sends each event once the one before it is acknowledged, so an
// object's order of arrival is known.
func (r *rig) keepSending(ctx, stop context.Context, seed uint64, sender int) error {
	random := rand.New(rand.NewPCG(seed, senderDraws+uint64(sender)))
	kind, produces := []string{"plain", "coalesced", "read"}[sender%3], sender%4 == 0
	via := r.post
	if produces {
		via = r.producer(random)
	}
	for n := 0; ; n++ {
		for version := range 1 + random.IntN(maxVersions) {
			e := event{Kind: kind, Object: fmt.Sprint(kind, "-", sender, "-", n), Version: version + 1}
			if !produces && random.IntN(largeOneIn) == 0 {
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
}

// sweepSize is so many objects that every partition is all but sure to get one.
const sweepSize = 128

// sweep sends an event through every partition.
func (r *rig) sweep(ctx context.Context, via transport, prefix string) error {
	return r.sendEach(ctx, via, "plain", prefix, sweepSize)
}

// awaitSweep waits until a sweep has arrived.
func (r *rig) awaitSweep(ctx context.Context, prefix string) error {
	for n := range sweepSize {
		object := fmt.Sprint(prefix, "-", n)
		if err := await(ctx, "deliver "+object, func() bool { return r.world.delivered(object) }); err != nil {
			return err
		}
	}
	return nil
}

// sendEach sends the first version of new objects, side by side.
func (r *rig) sendEach(ctx context.Context, via transport, kind, prefix string, objects int) error {
	var group errgroup.Group
	for n := range objects {
		group.Go(func() error {
			return r.send(ctx, via, event{Kind: kind, Object: fmt.Sprint(prefix, "-", n), Version: 1})
		})
	}
	return group.Wait()
}
