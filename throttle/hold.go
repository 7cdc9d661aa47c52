package throttle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

type hold struct {
	until  time.Time
	reason string
}

// storedHold is a hold in the shared store. It runs from its entry's timestamp.
type storedHold struct {
	Version    int           `json:"v"`
	Credential string        `json:"credential"`
	Account    string        `json:"account,omitempty"`
	For        time.Duration `json:"for"`
	Reason     string        `json:"reason"`
}

// Hold stops a credential's calls for d, in every endpoint class, as when the
// API says to slow down. It never shortens a hold. An error says that only
// this replica is held, because the others could not be told.
func (t *Throttler) Hold(ctx context.Context, credential, account string, d time.Duration, reason string) error {
	who := holderOf(credential, account)
	gained := t.extend(who, hold{time.Now().Add(d), reason})
	// Calls in flight are refused together, and one of them is enough to tell.
	if t.store == nil || gained < d/100 {
		return nil
	}
	value, err := json.Marshal(storedHold{storeVersion, who.credential, who.account, d, reason})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if _, err := t.store.kv.Put(ctx, storeKey("hold", who.credential, who.account), value); err != nil {
		return fmt.Errorf("share hold: %w", err)
	}
	return nil
}

// extend applies h unless a longer hold is in place, and returns the time gained.
func (t *Throttler) extend(who holder, h hold) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	gained := h.until.Sub(later(time.Now(), t.holds[who].until))
	if gained > 0 {
		t.holds[who] = h
	}
	return gained
}

func (t *Throttler) held(who holder) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.holds[who].until.After(time.Now())
}

func (st *store) watchHolds(ctx context.Context) (jetstream.KeyWatcher, error) {
	return st.kv.Watch(ctx, "hold.*", jetstream.IgnoreDeletes())
}

// loadHolds applies the stored holds, and returns a watcher for later ones.
func (t *Throttler) loadHolds(ctx context.Context) (jetstream.KeyWatcher, error) {
	watcher, err := t.store.watchHolds(ctx)
	if err != nil {
		return nil, fmt.Errorf("watch holds: %w", err)
	}
	for entry := range watcher.Updates() {
		if entry == nil {
			break
		}
		if err := t.applyHold(ctx, entry); err != nil {
			stopWatcher(watcher)
			return nil, err
		}
	}
	return watcher, nil
}

// followHolds applies other replicas' holds until ctx ends. A watch that
// breaks is opened again, which also fetches what it missed.
func (t *Throttler) followHolds(ctx context.Context, watcher jetstream.KeyWatcher) {
	for {
		for entry := range watcher.Updates() {
			if entry == nil {
				continue
			}
			// A newer replica's hold must not hide the others. Without it, this
			// one is refused by the API once, and then holds for itself.
			if err := t.applyHold(ctx, entry); err != nil && !errors.Is(err, errUnreadable) {
				break
			}
		}
		stopWatcher(watcher)
		for watcher = nil; watcher == nil; watcher, _ = t.store.watchHolds(ctx) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Second):
			}
		}
	}
}

// stopWatcher drains watcher too, so that its goroutine is not left blocked.
func stopWatcher(watcher jetstream.KeyWatcher) {
	_ = watcher.Stop() // It fails only if the watch has ended already.
	for range watcher.Updates() {
		continue
	}
}

func (t *Throttler) applyHold(ctx context.Context, entry jetstream.KeyValueEntry) error {
	var stored storedHold
	if err := decode(entry, &stored, &stored.Version); err != nil {
		return err
	}
	clock, err := t.store.clock.read(ctx)
	if err != nil {
		return err
	}
	t.extend(holder{stored.Credential, stored.Account}, hold{clock.local(entry.Created().Add(stored.For)), stored.Reason})
	return nil
}
