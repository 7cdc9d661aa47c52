package throttle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/concur"
)

type hold struct {
	until  time.Time
	reason string
}

// storedHold is a hold in the shared store. Only its key says whose it is.
type storedHold struct {
	Version int `json:"v"`
	// Until is in the server's time, so a copy of the entry ends when it would have.
	Until  time.Time `json:"until"`
	Reason string    `json:"reason"`
}

func (who holder) holdKey() string { return storeKey("hold", who.credential, who.account) }

// Hold stops a credential's calls for d, in every endpoint class, as when the
// API says to slow down. It never shortens a hold. An error says that only
// this replica is held, because the others could not be told.
//
// A shared store keeps reason as it is, and the names only as a digest.
func (t *Throttler) Hold(ctx context.Context, credential, account string, d time.Duration, reason string) error {
	key, h := holderOf(credential, account).holdKey(), hold{time.Now().Add(d), reason}
	gained := t.extend(key, h)
	// Calls in flight are refused together, and one of them is enough to tell.
	if t.store == nil || gained < d/100 {
		return nil
	}
	if err := t.store.saveHold(ctx, key, h); err != nil {
		return fmt.Errorf("share hold: %w", err)
	}
	return nil
}

func (st *store) saveHold(ctx context.Context, key string, h hold) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	clock, err := st.clock.read(ctx)
	if err != nil {
		return err
	}
	value, err := json.Marshal(storedHold{storeVersion, clock.server(h.until), h.reason})
	if err == nil {
		_, err = st.kv.Put(ctx, key, value)
	}
	return err
}

// extend applies h unless a longer hold is in place, and returns the time gained.
func (t *Throttler) extend(key string, h hold) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	gained := h.until.Sub(later(time.Now(), t.holds[key].until))
	if gained > 0 {
		t.holds[key] = h
	}
	return gained
}

// holdOn returns who's latest hold, which may be over. The caller holds t.mu.
func (t *Throttler) holdOn(who holder) hold {
	if len(t.holds) == 0 {
		return hold{} // Most calls are spared the digest.
	}
	return t.holds[who.holdKey()]
}

func (t *Throttler) held(who holder) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.holdOn(who).until.After(time.Now())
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
	for watcher != nil {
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
		watcher = t.store.watchAgain(ctx)
	}
}

// watchAgain tries until it has a watcher, and returns nil if ctx ends first.
func (st *store) watchAgain(ctx context.Context) jetstream.KeyWatcher {
	for concur.Sleep(ctx, time.Second) {
		watcher, err := st.watchHolds(ctx)
		st.watchErr.Store(&err)
		if err == nil {
			return watcher
		}
	}
	return nil
}

// Err says why a shared Throttler is not hearing of other replicas' holds, or
// is nil. It keeps trying by itself, and limits are kept meanwhile.
func (t *Throttler) Err() error {
	if t.store == nil {
		return nil
	}
	if err := t.store.watchErr.Load(); err != nil && *err != nil {
		return fmt.Errorf("watch holds: %w", *err)
	}
	return nil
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
	t.extend(entry.Key(), hold{clock.local(stored.Until), stored.Reason})
	return nil
}
