package testenv

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/intake/signature"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/secret"
)

// A Sender posts webhooks to one namespace, signed as its vendor would.
type Sender struct {
	// Header goes with every request, for vendors that put the event's kind or id there.
	Header http.Header

	sluice    *Sluice
	namespace string
	signer    *signature.SignatureVerifier
	client    *http.Client
}

// Sender returns a sender for one of s's packs.
func (s *Sluice) Sender(t testing.TB, namespace string) *Sender {
	t.Helper()
	packs, err := pack.LoadDir(s.Config.Packs)
	if err != nil {
		t.Fatal(err)
	}
	i := slices.IndexFunc(packs, func(p *pack.Pack) bool { return p.Namespace == namespace })
	if i < 0 {
		t.Fatalf("no pack has the namespace %s", namespace)
	}
	signer, err := signature.NewSignatureVerifier(namespace, packs[i].Signature, secret.Source{Dir: s.Config.Secrets})
	if err != nil {
		t.Fatal(err)
	}
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: patience}
	t.Cleanup(client.CloseIdleConnections)
	return &Sender{Header: http.Header{}, sluice: s, namespace: namespace, signer: signer, client: client}
}

// Send posts a body, and fails the test unless it is accepted.
func (s *Sender) Send(t testing.TB, body string) {
	t.Helper()
	if status := s.Post(t, body); status/100 != 2 {
		t.Fatalf("the webhook got status %d", status)
	}
}

// Post posts a body and returns the status, or 0 if no answer came. It may be
// called from any goroutine.
func (s *Sender) Post(t testing.TB, body string) int {
	t.Helper()
	url := s.sluice.WebhookURL(s.namespace)
	draft := &signature.Draft{
		Method: http.MethodPost, URL: url,
		Header: http.Header{"Content-Type": {"application/json"}}, Body: []byte(body),
	}
	if public := s.sluice.Config.PublicURL; public != "" {
		draft.URL = strings.TrimSuffix(public, "/") + "/hooks/" + s.namespace
	}
	maps.Copy(draft.Header, s.Header)
	if err := s.signer.Sign(draft, time.Now()); err != nil {
		t.Error(err)
		return 0
	}
	if _, query, ok := strings.Cut(draft.URL, "?"); ok {
		url += "?" + query
	}
	request, err := http.NewRequestWithContext(t.Context(), draft.Method, url, bytes.NewReader(draft.Body))
	if err != nil {
		t.Error(err)
		return 0
	}
	request.Header = draft.Header
	response, err := s.client.Do(request)
	if err != nil {
		t.Log(err)
		return 0
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body) // so that the connection is used again
	return response.StatusCode
}
