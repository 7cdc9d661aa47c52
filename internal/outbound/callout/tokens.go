package callout

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"
)

// tokens is the process's copy of the OAuth 2 tokens in Accounts.
type tokens struct {
	accounts Accounts
	client   *http.Client
	failing  troubles

	mu      sync.Mutex
	byGrant map[Grant]*heldToken
	loading sync.WaitGroup
}

type heldToken struct {
	token    Token
	loaded   time.Time
	rejected string // an access token that the API refused
	failure  *refreshError
	load     *tokenLoad // under way
}

type tokenLoad struct {
	done  chan struct{}
	token Token
	err   error
}

func newTokens(accounts Accounts, t transport) *tokens {
	return &tokens{accounts: accounts, client: tokenClient(t), byGrant: map[Grant]*heldToken{}}
}

// get returns a token of g that is either usable or revoked.
func (ts *tokens) get(ctx context.Context, g issuer) (Token, error) {
	ts.mu.Lock()
	held := ts.byGrant[g.grant]
	if held == nil {
		held = &heldToken{}
		ts.byGrant[g.grant] = held
	}
	rejected := held.rejected
	current := func(t Token) bool {
		settled := t.Revoked || t.Access != "" && t.Access != rejected
		return settled && (t.RenewAt.IsZero() || time.Now().Before(t.RenewAt))
	}
	// Another replica may have lifted a revocation meanwhile.
	if token := held.token; current(token) && (!token.Revoked || time.Since(held.loaded) < time.Second) {
		ts.mu.Unlock()
		return token, nil
	}
	if failure := held.failure; failure != nil && time.Now().Before(failure.retryAt) {
		ts.mu.Unlock()
		return Token{}, failure
	}
	if held.load == nil {
		load := &tokenLoad{done: make(chan struct{})}
		held.load = load
		// A refresh outlives its caller, or a rotated token would be lost.
		ts.loading.Go(func() { ts.load(context.WithoutCancel(ctx), g, held, current) })
	}
	load := held.load
	ts.mu.Unlock()

	select {
	case <-load.done:
		return load.token, load.err
	case <-ctx.Done():
		return Token{}, ctx.Err()
	}
}

func (ts *tokens) load(ctx context.Context, g issuer, held *heldToken, current func(Token) bool) {
	started := time.Now()
	token, err := ts.accounts.Token(ctx, g.grant, current, func(ctx context.Context, old Token) (Token, error) {
		return g.renew(ctx, ts.client, old)
	})
	failure, failed := errors.AsType[*refreshError](err)
	if failed {
		pause := ts.failing.note(g.grant.Holder, longestUnauthorized, failure.text)
		if time.Until(failure.retryAt) < pause {
			failure.retryAt = time.Now().Add(pause)
		}
	} else {
		ts.failing.clear(g.grant.Holder, started)
	}

	ts.mu.Lock()
	defer ts.mu.Unlock()
	load := held.load
	load.token, load.err = token, err
	held.load, held.failure = nil, failure
	if err == nil {
		held.token, held.loaded, held.rejected = token, time.Now(), ""
	}
	close(load.done)
}

// reject notes that the API refused an access token, so the next call gets another.
func (ts *tokens) reject(grant Grant, access string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if held := ts.byGrant[grant]; held != nil && held.token.Access == access {
		held.rejected = access
	}
}

// finish waits for the refreshes under way, but not for a store that stays down.
func (ts *tokens) finish() {
	const toStore = 5 * time.Second
	done := make(chan struct{})
	go func() {
		ts.loading.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(refreshTimeout + toStore):
	}
}
