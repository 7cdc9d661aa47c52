package testenv_test

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/testenv"
)

func TestMain(m *testing.M) { leak.Check(m) }

const mirrorPack = `
namespace: crm
signature: {algorithm: hmac-sha256, secret: CRM_SECRET, from: "header:X-Signature", signed: "{!url}{!body}"}
envelope:
  eventKind: .type
  rules: {match: "*", objectKind: contact, sourceId: .id}
credentials: {api: {baseUrl: %q, bearer: CRM_TOKEN}}
reads:
  contact:
    credential: api
    http: {path: /contacts/batch, json: {ids: "{!ids}"}}
    maxIds: 10
    records: .results
    recordId: .id
routes: {match: "*", flow: mirror}
flows: {mirror: {steps: {http: {url: %q, json: "{!record}"}}}}
`

func TestASignedWebhookBringsTheVendorsRecordToTheDestination(t *testing.T) {
	vendor, mirror := testenv.NewVendor(t, testenv.VendorLimits{MaxIDs: 10}), testenv.NewDestination(t)
	s := testenv.Start(t, testenv.Options{
		Config:       sluice.Config{PublicURL: "https://hooks.example.com/"},
		Pack:         fmt.Sprintf(mirrorPack, vendor.URL, mirror.URL),
		SecretValues: map[string]string{"CRM_SECRET": "sesame", "CRM_TOKEN": "acme"},
	})
	vendor.Edit("acme", "42")
	vendor.Edit("acme", "42")
	s.Sender(t, "crm").Send(t, `{"type":"changed","id":42}`)
	got := mirror.Await(t, 1)[0]
	if got.Field("version") != "2" || vendor.Calls("acme") != 1 || vendor.Throttled("acme") != 0 {
		t.Errorf("got %s after %d calls", got.Body, vendor.Calls("acme"))
	}
}

// A doomed test hands over the message of its Fatalf.
type doomed struct {
	testing.TB
	message chan string
}

func (d doomed) Fatalf(format string, args ...any) {
	d.message <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestRealPacksAndSecretsAreNeitherReplacedNorUsed(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("EXPORTED", "real")
	for want, options := range map[string]testenv.Options{
		"Config.Packs":   {Config: sluice.Config{Packs: folder}, Pack: "{namespace: crm, webhook: false}"},
		"Config.Secrets": {Config: sluice.Config{Secrets: folder}, SecretValues: map[string]string{"TOKEN": "test"}},
		"unset it":       {SecretValues: map[string]string{"EXPORTED": "test"}},
	} {
		d := doomed{t, make(chan string)}
		go func() {
			defer close(d.message)
			testenv.Start(d, options)
		}()
		if got := <-d.message; !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if written, _ := os.ReadDir(folder); len(written) > 0 {
		t.Errorf("wrote %v", written)
	}
}
