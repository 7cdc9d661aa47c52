package accounts

import (
	"context"
	"crypto/cipher"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/outbound/callout"
)

const (
	pollEvery = 50 * time.Millisecond
	// keepTrying is how long a new token waits for the bucket to come back.
	keepTrying = 10 * time.Minute
)

// Token implements [callout.Accounts].
//
// The lease on a refresh is a flag in the token's own entry, so taking it
// proves that the token in hand is the newest. Its holder rewrites the entry
// as a sign of life. Others take over only when they have seen no change for a
// whole lease by their own clocks.
func (s *Store) Token(ctx context.Context, grant callout.Grant, current func(callout.Token) bool,
	renew func(context.Context, callout.Token) (callout.Token, error),
) (callout.Token, error) {
	aead, err := s.key.cipher()
	if err != nil {
		return callout.Token{}, err
	}
	var (
		seen    uint64
		changed time.Time
	)
	for {
		var token callout.Token
		e, err := s.get(ctx, tokenKey(grant), grant.Holder)
		if err != nil {
			return token, err
		}
		// After a change of key, only a refresh token is worth waiting for the old one.
		if err := e.open(aead, &token); err != nil && !e.Replaceable {
			return token, err
		}
		if current(token) {
			return token, nil
		}
		if e.revision != seen {
			seen, changed = e.revision, time.Now()
		}
		if !e.Refreshing || time.Since(changed) > s.lease {
			e.Refreshing = true
			err := s.swap(ctx, &e)
			if err == nil {
				return s.refresh(ctx, aead, e, func() (callout.Token, error) { return renew(ctx, token) })
			}
			if !errors.Is(err, errChanged) {
				return callout.Token{}, err
			}
		}
		if !concur.Sleep(ctx, pollEvery) {
			return callout.Token{}, ctx.Err()
		}
	}
}

// refresh runs renew under the lease in e, and ends the lease.
func (s *Store) refresh(
	ctx context.Context, aead cipher.AEAD, e entry, renew func() (callout.Token, error),
) (callout.Token, error) {
	stop := s.keepAlive(ctx, &e)
	token, err := renew()
	stop()

	e.Refreshing = false
	if err != nil {
		_ = s.swap(ctx, &e) // failing that, the lease runs out
		return callout.Token{}, err
	}
	e.Revoked, e.Replaceable = token.Revoked, token.Refresh == ""
	if err := e.seal(aead, token); err != nil {
		return callout.Token{}, err
	}
	// A refusal is believed only from the lease's holder: without the lease, it
	// may just mean that another replica has used the refresh token.
	if token.Revoked {
		return token, s.swap(ctx, &e)
	}
	return token, s.insist(ctx, e)
}

// keepAlive renews the lease in e until stop returns.
func (s *Store) keepAlive(ctx context.Context, e *entry) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-time.After(s.lease / 4):
				_ = s.swap(ctx, e) // the refresh cannot be called back, so it goes on regardless
			case <-stopping:
				return
			}
		}
	}()
	return func() { close(stopping); <-stopped }
}

// insist stores a new token, even if the lease was lost: the old one may be
// spent, so this is the only one that works.
func (s *Store) insist(ctx context.Context, e entry) error {
	ctx, cancel := context.WithTimeout(ctx, keepTrying)
	defer cancel()
	for {
		err := s.swap(ctx, &e)
		if err == nil || ctx.Err() != nil || errors.Is(err, nats.ErrConnectionClosed) {
			return err
		}
		if errors.Is(err, errChanged) {
			switch newest, err := s.get(ctx, e.key, e.Holder); {
			case err != nil: // The next round asks again.
			case newest.revision == 0:
				return fmt.Errorf("%w: it was removed during a refresh", callout.ErrUnknownAccount)
			default:
				e.revision = newest.revision
			}
		}
		time.Sleep(pollEvery)
	}
}
