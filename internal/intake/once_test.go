package intake

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/intake/mapping"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
)

type sameSecret string

func (s sameSecret) Secret(string) (string, error) { return string(s), nil }

// idSet is an inbox that keeps only which ids it has had.
type idSet map[string]bool

func (s idSet) Append(_ context.Context, events []pipeline.QueueEnvelope) error {
	for _, e := range events {
		s[e.ID] = true
	}
	return nil
}

func TestSignatureThatIsGoodOnceMakesOneEventWhateverTheBody(t *testing.T) {
	p, err := pack.Parse("mail.yaml", []byte(`
namespace: mail
signature: {algorithm: hmac-sha256, secret: S, from: .signature, signed: "{!payload.token}", once: true}
envelope: {items: .data, eventKind: .kind, eventId: .id, account: .account}`))
	if err != nil {
		t.Fatal(err)
	}
	intake, err := NewIntake(p, sameSecret("key"))
	if err != nil {
		t.Fatal(err)
	}
	ids := idSet{}
	ingest := &Ingest{Intakes: oneIntake{intake}, Inbox: ids}
	for _, c := range []struct {
		token, data string
		wantErr     error
		wantIDs     int
	}{
		{"a", `{"kind":"sent","id":1}`, nil, 1},
		{"a", `{"kind":"sent","id":1}`, nil, 1},
		{"a", `{"kind":"failed","id":2,"account":"other"}`, nil, 1},
		{"a", `{}`, nil, 1},
		{"a", `[{"id":3},{"id":4}]`, ErrUnreadable, 1},
		{"b", `{"kind":"sent","id":5}`, nil, 2},
	} {
		mac := hmac.New(sha256.New, []byte("key"))
		mac.Write([]byte(c.token))
		body := fmt.Appendf(nil, `{"token":%q,"signature":"%x","data":%s}`, c.token, mac.Sum(nil), c.data)
		request := mapping.Request{Method: http.MethodPost, Body: body}
		_, err := ingest.Accept(t.Context(), &Webhook{Namespace: "mail", Request: request, ReceivedAt: time.Now()})
		if !errors.Is(err, c.wantErr) || len(ids) != c.wantIDs {
			t.Errorf("token %s with %s: %v, and %d ids so far", c.token, c.data, err, len(ids))
		}
	}
}
