package accounts_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/outbound/accounts"
	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/testenv"
)

const lease = time.Second

// An oauthVendor has an API, and a token server whose refresh tokens work once.
type oauthVendor struct {
	url string
	sync.Mutex
	refresh, access string
	asked           int
	// instead, if set, may answer a token request, and says whether it did.
	instead func(http.ResponseWriter, *http.Request) bool
}

func newOAuthVendor(t *testing.T) *oauthVendor {
	v := &oauthVendor{refresh: "planted-seed"}
	server := httptest.NewServer(v)
	t.Cleanup(server.Close)
	v.url = server.URL
	return v
}

func (v *oauthVendor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	v.Lock()
	defer v.Unlock()
	if r.URL.Path != "/token" {
		if r.Header.Get("Authorization") != "Bearer "+v.access {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return
	}
	v.asked++
	w.Header().Set("Content-Type", "application/json")
	switch {
	case v.instead != nil && v.instead(w, r):
	case r.PostFormValue("client_secret") != "planted-client" || r.PostFormValue("refresh_token") != v.refresh:
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error":"invalid_grant","error_description":%q}`, r.PostFormValue("refresh_token"))
	default:
		v.access, v.refresh = fmt.Sprint("planted-access-", v.asked), fmt.Sprint("planted-refresh-", v.asked)
		fmt.Fprintf(w, `{"access_token":%q,"refresh_token":%q,"expires_in":3600}`, v.access, v.refresh)
	}
}

// set changes the vendor between calls.
func (v *oauthVendor) set(change func()) {
	v.Lock()
	defer v.Unlock()
	change()
}

func (v *oauthVendor) wantAsked(t *testing.T, want int) {
	t.Helper()
	v.Lock()
	defer v.Unlock()
	if v.asked != want {
		t.Errorf("%d token requests, want %d", v.asked, want)
	}
}

func newStore(t *testing.T, server *testenv.NATSServer) *accounts.Store {
	store := accounts.New(bucket(t, server), keyOf(t, rightKey))
	store.SetLease(lease)
	return store
}

func addAcme(t *testing.T, server *testenv.NATSServer, v *oauthVendor, seed string) {
	t.Helper()
	must(
		t,
		newStore(
			t,
			server,
		).Add(
			t.Context(),
			acme,
			callout.Account{BaseURL: v.url, Secrets: map[string]string{"REFRESH": seed}},
		),
	)
}

var rotating = pack.Credential{
	Per: "account",
	OAuth2: &pack.OAuth2{
		TokenURL:     "/token",
		ClientID:     "CLIENT_ID",
		ClientSecret: "CLIENT_SECRET",
		RefreshToken: "REFRESH",
	},
}

// replica returns a function that makes acme's call from a new process.
func replica(t *testing.T, server *testenv.NATSServer, credential pack.Credential) func() error {
	t.Helper()
	engine := callout.New(callout.Options{Secrets: operator, Accounts: newStore(t, server)})
	t.Cleanup(engine.Close)
	p := &pack.Pack{Namespace: "crm", Credentials: map[string]pack.Credential{"api": credential}}
	endpoint, err := engine.Compile(
		p,
		"flow",
		pack.Request{Access: pack.Access{Credential: "api"}, HTTP: pack.HTTP{Path: "/api"}},
	)
	must(t, err)
	return func() error {
		_, err := endpoint.Do(t.Context(), callout.Call{Account: acme.Account})
		return err
	}
}

func wantWait(t *testing.T, err error, reason string) (atMost time.Duration) {
	t.Helper()
	wait, ok := errors.AsType[*pipeline.WaitError](err)
	if !ok || !wait.Shared || !strings.Contains(wait.Reason, reason) || strings.Contains(wait.Reason, "planted") {
		t.Fatalf("got %v, want a shared wait for %q", err, reason)
	}
	return wait.AtMost
}

func TestReplicasThatRaceShareOneRefresh(t *testing.T) {
	server, v := testenv.NATS(t), newOAuthVendor(t)
	v.set(func() {
		v.instead = func(http.ResponseWriter, *http.Request) bool { time.Sleep(5 * lease / 2); return false }
	})
	addAcme(t, server, v, "planted-seed")
	var callers sync.WaitGroup
	for range 2 {
		call := replica(t, server, rotating)
		for range 25 {
			callers.Go(func() {
				if err := call(); err != nil {
					t.Error(err)
				}
			})
		}
	}
	callers.Wait()
	must(t, replica(t, server, rotating)())
	v.wantAsked(t, 1)
	if values := fmt.Sprint(stored(t, bucket(t, server))); strings.Contains(values, "planted") {
		t.Errorf("stored %s", values)
	}
}

func hasAccess(token callout.Token) bool { return token.Access != "" }

func TestADeadLeaseHolderIsReplaced(t *testing.T) {
	server, grant := testenv.NATS(t), callout.Grant{Holder: acme}
	doomed, key := bucket(t, server), keyOf(t, rightKey)
	hung, wake, done := make(chan struct{}), make(chan struct{}), make(chan error)
	go func() {
		// With the default lease it gives no sign of life within the other's.
		_, err := accounts.New(
			doomed,
			key,
		).Token(
			t.Context(),
			grant,
			hasAccess,
			func(context.Context, callout.Token) (callout.Token, error) {
				close(hung)
				<-wake
				return callout.Token{Revoked: true}, nil
			},
		)
		done <- err
	}()
	<-hung
	for _, issued := range []string{"first", "second"} {
		token, err := newStore(
			t,
			server,
		).Token(
			t.Context(),
			grant,
			hasAccess,
			func(context.Context, callout.Token) (callout.Token, error) {
				return callout.Token{Access: issued}, nil
			},
		)
		if err != nil || token.Access != "first" {
			t.Errorf("got %+v, %v", token, err)
		}
		if issued == "first" {
			close(wake)
			if <-done == nil {
				t.Error("a refusal was stored without the lease")
			}
		}
	}
}

func TestNewTokenWaitsForTheBucketToComeBack(t *testing.T) {
	server, grant := testenv.NATS(t), callout.Grant{Holder: acme}
	store, stopped, done := newStore(t, server), make(chan struct{}), make(chan error)
	go func() {
		_, err := store.Token(
			t.Context(),
			grant,
			hasAccess,
			func(context.Context, callout.Token) (callout.Token, error) {
				server.Stop()
				close(stopped)
				return callout.Token{Access: "only copy"}, nil
			},
		)
		done <- err
	}()
	<-stopped
	server.Start(t)
	must(t, <-done)
	token, err := newStore(t, server).Token(t.Context(), grant, func(callout.Token) bool { return true }, nil)
	if err != nil || token.Access != "only copy" {
		t.Errorf("stored %+v, %v", token, err)
	}
}

func TestARefreshNeverDamagesTheCredential(t *testing.T) {
	server, v := testenv.NATS(t), newOAuthVendor(t)
	addAcme(t, server, v, "planted-seed")
	must(t, replica(t, server, rotating)())

	// refreshWith has the API refuse the access token, and a new replica get another.
	refreshWith := func(instead func(http.ResponseWriter, *http.Request) bool) error {
		v.set(func() { v.access, v.instead = "expired", instead })
		call := replica(t, server, rotating)
		wantWait(t, call(), "401")
		return call()
	}
	must(t, refreshWith(func(w http.ResponseWriter, _ *http.Request) bool {
		v.access = "planted-bare"
		_, _ = io.WriteString(w, `{"access_token":"planted-bare"}`)
		return true
	}))
	wantWait(t, refreshWith(func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Content-Type", "text/html")
		w.WriteHeader(http.StatusBadGateway)
		_, _ = io.WriteString(w, "<html>planted</html>")
		return true
	}), "answered 502")
	// Adding the account again must not bring back its spent first token.
	addAcme(t, server, v, "planted-seed")
	must(t, refreshWith(nil))

	v.set(func() { v.refresh = "planted-new-seed" })
	wantWait(t, refreshWith(nil), "revoked")
	paused := replica(t, server, rotating)
	if atMost := wantWait(t, paused(), "revoked"); atMost != 0 {
		t.Errorf("a revoked account's work is given up after %s", atMost)
	}
	v.wantAsked(t, 5)
	revoked := func() bool {
		listed, err := newStore(t, server).List(t.Context(), "")
		must(t, err)
		return listed[0].Revoked
	}
	if !revoked() {
		t.Error("the list does not show the revocation")
	}
	addAcme(t, server, v, "planted-new-seed")
	testenv.Eventually(t, "the account goes on", func() bool { return paused() == nil })
	if revoked() {
		t.Error("the list still shows the revocation")
	}
}

func TestClientCredentialsAreRenewedBeforeTheyExpire(t *testing.T) {
	server, v := testenv.NATS(t), newOAuthVendor(t)
	v.set(func() {
		v.instead = func(w http.ResponseWriter, r *http.Request) bool {
			if id, secret, _ := r.BasicAuth(); id != "app" || secret != "planted-client" ||
				r.PostFormValue("scope") != "a b" {
				t.Errorf("asked as %s, with %v", id, r.PostForm)
			}
			v.access = fmt.Sprint("access-", v.asked)
			fmt.Fprintf(w, `{"access_token":%q,"expires_in":2}`, v.access)
			return true
		}
	})
	call := replica(t, server, pack.Credential{BaseURL: v.url, OAuth2: &pack.OAuth2{
		TokenURL:     v.url + "/token",
		ClientID:     "CLIENT_ID",
		ClientSecret: "CLIENT_SECRET",
		ClientAuth:   "basic",
		Scopes:       []string{"a", "b"},
	}})
	calls := 0
	testenv.Eventually(t, "a second token is used", func() (renewed bool) {
		calls++
		must(t, call())
		v.set(func() { renewed = v.asked > 1 })
		return renewed
	})
	if calls < 3 {
		t.Errorf("the first token served %d calls", calls-1)
	}
}

func TestUnknownAccountWaitsWithoutEnd(t *testing.T) {
	if atMost := wantWait(t, replica(t, testenv.NATS(t), rotating)(), "sluice account add"); atMost != 0 {
		t.Errorf("its work is given up after %s", atMost)
	}
}

func TestAChangeOfKeyReplacesOnlyTheTokensThatCanBeHadAgain(t *testing.T) {
	kv := bucket(t, testenv.NATS(t))
	before, after := accounts.New(kv, keyOf(t, rightKey)), accounts.New(kv, keyOf(t, strings.Repeat("x", 32)))
	for refresh, want := range map[string]string{"": "second", "only copy": ""} {
		get := func(store *accounts.Store, access string) (callout.Token, error) {
			grant := callout.Grant{Holder: acme, Origin: pipeline.DigestOf(refresh)}
			return store.Token(
				t.Context(),
				grant,
				hasAccess,
				func(context.Context, callout.Token) (callout.Token, error) {
					return callout.Token{Access: access, Refresh: refresh}, nil
				},
			)
		}
		_, err := get(before, "first")
		must(t, err)
		if token, err := get(after, "second"); token.Access != want || (err == nil) != (want != "") {
			t.Errorf("with the refresh token %q: %+v, %v", refresh, token, err)
		}
	}
}
