package signature_test

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/intake/mapping"
	"github.com/sluice/sluice/internal/intake/signature"
	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/internal/pack"
)

func TestMain(m *testing.M) { leak.Check(m) }

const (
	body   = `{"id":1}`
	listed = `{algorithm: hmac-sha256, secret: [NEW, OLD], from: "header:Sig", separator: ",", prefix: v1=,
		signed: "{!timestamp}.{!body}", timestamp: {from: "header:Sig", prefix: t=}}`
)

var now = time.Unix(1_800_000_000, 0)

type secrets map[string]string

func (s secrets) Secret(name string) (string, error) {
	if s[name] == "" {
		return "", fmt.Errorf("secret %s is not set", name)
	}
	return s[name], nil
}

func rotating() secrets { return secrets{"NEW": "new-secret", "OLD": "old-secret"} }

func load(t testing.TB, yaml string) *pack.Pack {
	t.Helper()
	p, err := pack.Parse("p.yaml", []byte("namespace: n\nsignature: "+yaml))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func newVerifier(t testing.TB, yaml string, s secrets) *signature.SignatureVerifier {
	t.Helper()
	v, err := signature.NewSignatureVerifier("n", load(t, yaml).Signature, s)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func mac(secret, text string) string {
	h := hmac.New(sha256.New, []byte(secret))
	h.Write([]byte(text))
	return hex.EncodeToString(h.Sum(nil))
}

func request(headers ...string) mapping.Request {
	header := http.Header{}
	for i := 0; i < len(headers); i += 2 {
		header.Set(headers[i], headers[i+1])
	}
	return mapping.Request{Method: http.MethodPost, URL: "https://h.test/hooks/n", Header: header, Body: []byte(body)}
}

// verdict is the secret's name, the refusal's reason, or "missing".
func verdict(v *signature.SignatureVerifier, req mapping.Request, at time.Time) string {
	name, err := v.Verify(req, at)
	if refusal, ok := errors.AsType[*signature.Refusal](err); ok {
		return string(refusal.Reason)
	} else if errors.Is(err, signature.ErrSecretMissing) {
		return "missing"
	} else if err != nil {
		return err.Error()
	}
	return name
}

func expect(t *testing.T, v *signature.SignatureVerifier, req mapping.Request, want string) {
	t.Helper()
	if got := verdict(v, req, now); got != want {
		t.Errorf("%s %v %s: got %s, want %s", req.URL, req.Header, req.Body, got, want)
	}
}

func TestThePublicURLIsSigned(t *testing.T) {
	const public = "https://hooks.example.com:8443/in/hs?a=1"
	const scheme = `{algorithm: hmac-sha256, secret: NEW, from: "header:Sig", signed: "{!url}{!body}"`
	v := newVerifier(t, scheme+"}", rotating())
	req := request("Sig", mac("new-secret", public+body), "X-Forwarded-Host", "hooks.example.com:8443")
	req.URL = "http://127.0.0.1:8080/in/hs?a=1"
	expect(t, v, req, "mismatch")
	req.URL = public
	expect(t, v, req, "NEW")

	loose := newVerifier(t, scheme+`, url: {optionalPort: true, unescape: ":"}}`, rotating())
	for _, tc := range [][3]string{
		{"https://h.test:8443/a", "https://h.test/a", "NEW"},
		{"https://h.test/a", "https://h.test:443/a", "NEW"},
		{"https://h.test/a?b=%3a%3A%20%253A", "https://h.test/a?b=::%20%253A", "NEW"},
		{"https://h.test/a", "https://h.test:444/a", "mismatch"},
	} {
		req := request("Sig", mac("new-secret", tc[1]+body))
		req.URL = tc[0]
		expect(t, loose, req, tc[2])
	}
}

func TestTheTimestampIsSignedVerbatim(t *testing.T) {
	v := newVerifier(t, `{algorithm: hmac-sha256, secret: NEW, from: "header:Sig", signed: "{!body}{!timestamp}",
		timestamp: {from: "header:At", format: milliseconds, tolerance: 5m}}`, rotating())
	req := request("At", "1800000000123", "Sig", mac("new-secret", body+"1800000000123"))
	for age, want := range map[time.Duration]string{
		299: "NEW", 301: "stale_timestamp", -299: "NEW", -301: "stale_timestamp",
	} {
		if got := verdict(v, req, time.UnixMilli(1800000000123).Add(age*time.Second)); got != want {
			t.Errorf("%d s old: got %s, want %s", age, got, want)
		}
	}
}

func TestEitherSecretVerifiesWhileRotating(t *testing.T) {
	held := rotating()
	v := newVerifier(t, listed, held)
	by := func(secret string) string { return "v1=" + mac(secret, "1800000000."+body) }
	signed := func(entries ...string) mapping.Request {
		return request("Sig", "t=1800000000,"+strings.Join(entries, ","))
	}
	expect(t, v, signed(by("bad"), by("new-secret")), "NEW")
	expect(t, v, signed(by("new-secret"), by("bad")), "NEW")
	expect(t, v, signed("v1=zz", " "+by("old-secret")), "OLD")

	held["NEW"] = "newer-secret"
	expect(t, v, signed(by("new-secret")), "mismatch")
	expect(t, v, signed(by("newer-secret")), "NEW")

	// The sender must try again while the secret that it used may be the missing one.
	delete(held, "OLD")
	expect(t, v, signed(by("old-secret")), "missing")
	expect(t, v, signed(by("newer-secret")), "NEW")
}

func TestRefusalsSayWhyAndHoldNoSecret(t *testing.T) {
	v := newVerifier(t, listed, rotating())
	at := func(t string) string { return "t=" + t + ",v1=" + mac("new-secret", t+"."+body) }
	for header, want := range map[string]string{
		"":                          "missing_signature",
		"t=1800000000,v0=00":        "missing_signature",
		"t=1800000000,v1=":          "malformed_signature",
		"v1=00":                     "missing_timestamp",
		"t=1800000000,v1=00":        "mismatch",
		at("1800000000")[:60]:       "mismatch",
		at("1700000000"):            "stale_timestamp",
		at("noon"):                  "malformed_timestamp",
		at("9223372036854775807"):   "malformed_timestamp",
		at("1800000000") + ",t=1,,": "NEW",
	} {
		expect(t, v, request("Sig", header), want)
		if _, err := v.Verify(request("Sig", header), now); strings.Contains(fmt.Sprint(err), "-secret") {
			t.Errorf("a secret is in %q", err)
		}
	}
}

func TestSignedTextHidesTheSecret(t *testing.T) {
	v := newVerifier(t, `{algorithm: sha256, secret: NEW, from: "header:Sig", signed: "{!secret}{!method}{!body}"}`,
		rotating())
	if got := v.SignedText(request("Sig", "00"), now); got != "<secret>POST"+body {
		t.Errorf("got %q", got)
	}
}

func TestAPublicKeyIsNeverASharedSecret(t *testing.T) {
	const either = `{algorithm: hmac-sha256, secret: K, key: {prefix: sec_, encoding: base64}, ` +
		`from: "header:Sig", prefix: "mac,",
		or: {algorithm: ed25519, key: {prefix: pub_, encoding: base64}, from: "header:Sig", prefix: "ed,"}}`
	public, private, _ := ed25519.GenerateKey(nil)
	encoded := base64.StdEncoding.EncodeToString(public)
	v := newVerifier(t, either, secrets{"K": "pub_" + encoded})
	expect(t, v, request("Sig", "ed,"+hex.EncodeToString(ed25519.Sign(private, []byte(body)))), "K")
	expect(t, v, request("Sig", "mac,"+mac(string(public), body)), "missing_signature")
	if err := v.Sign(&signature.Draft{}, now); !errors.Is(err, signature.ErrPublicKey) {
		t.Errorf("signing gave %v", err)
	}
	expect(t, newVerifier(t, either, secrets{"K": encoded}), request("Sig", "mac,"+mac(string(public), body)),
		"missing")
}

func TestAPublicKeyMayBePEM(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	der, _ := x509.MarshalPKIXPublicKey(public)
	held := secrets{"K": string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))}
	req := request("Sig", hex.EncodeToString(ed25519.Sign(private, []byte(body))))
	expect(t, newVerifier(t, `{algorithm: ed25519, secret: K, from: "header:Sig"}`, held), req, "K")
	expect(t, newVerifier(t, `{algorithm: ecdsa-sha256, secret: K, from: "header:Sig"}`, held), req, "missing")
}

func TestEveryItemMustCarryTheToken(t *testing.T) {
	v := newVerifier(t, "{algorithm: token, secret: NEW, each: .value, from: .state}", rotating())
	const good = `{"state":"new-secret"}`
	for items, want := range map[string]string{
		good + "," + good:           "NEW",
		good + `,{"state":"other"}`: "missing_signature",
		"{}," + good:                "missing_signature",
		`{"state":"other"}`:         "mismatch",
		"":                          "missing_signature",
	} {
		expect(t, v, mapping.Request{Body: []byte(`{"value":[` + items + "]}")}, want)
	}
}

func TestNoFormFieldGoesUnsigned(t *testing.T) {
	v := newVerifier(t, `{algorithm: hmac-sha256, secret: NEW, from: "header:Sig", signed: "{!form}"}`, rotating())
	req := request("Sig", mac("new-secret", "A1A2ab c"))
	for form, want := range map[string]string{
		"a=b+c&A=2&A=1&A=2": "NEW", "a=b+c&A=2&A=1&x=%zz": "missing_field", "a=b+c&A=2&A=1&x": "mismatch",
	} {
		req.Body = []byte(form)
		expect(t, v, req, want)
	}
}

func TestWhatIsSignedVerifiesUntilItChanges(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		pick := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(rt, label) }
		v := newVerifier(t, fmt.Sprintf(`{algorithm: %s, secret: K, key: {encoding: %s}, encoding: %s, `+
			`from: "%s", separator: ";", prefix: s=,
			signed: "{!secret}{!timestamp}%s", timestamp: {from: "%s", prefix: t=, format: %s}}`,
			pick("algorithm", "hmac-sha1", "hmac-sha256", "hmac-sha512", "sha1", "sha256", "sha512"),
			pick("key", "text", "hex", "base64"), pick("encoding", "hex", "base64", "base64url"),
			pick("from", "header:Sig", "query:sig", ".proof.sig"), pick("signed", "{!payload.text}",
				"{!method}{!sha256(payload.text)}"),
			pick("timestamp", "header:Sig", "query:at", ".at"), pick("format", "seconds", "milliseconds", "rfc3339"),
		), secrets{"K": "00112233aabbccdd"})
		d := signature.Draft{Method: http.MethodPost, URL: "https://h.test/?a=1", Body: []byte(`{"text":"true"}`)}
		if err := v.Sign(&d, now); err != nil {
			rt.Fatal(err)
		}
		if got := verdict(v, d.Request(), now); got != "K" {
			rt.Fatalf("%+v: got %s", d, got)
		}
		d.Body = []byte(strings.Replace(string(d.Body), "true", "false", 1))
		if got := verdict(v, d.Request(), now); got != "mismatch" {
			rt.Fatalf("once changed, got %s", got)
		}
	})
}

func TestAHandshakeIsVerifiedBeforeItIsAnswered(t *testing.T) {
	hs, err := signature.NewHandshakes(load(t, `{algorithm: hmac-sha256, secret: [NEW, OLD], from: "header:Sig"}
handshakes:
  challenge: {when: payload.id == 1, sign: .id, json: {proof: "{!signature}"}}
  echo: {when: query.echo != null, signature: none, text: "{!query.echo}"}`), rotating())
	if err != nil {
		t.Fatal(err)
	}
	answer, ok, err := hs.Answer(request("Sig", mac("old-secret", body)), now)
	want := `{"proof":"` + mac("old-secret", "1") + `"}`
	if !ok || err != nil || string(answer.Body) != want || answer.ContentType != "application/json" {
		t.Errorf("got %+v, %v, %v", answer, ok, err)
	}
	answer, ok, err = hs.Answer(request("Sig", mac("other", body)), now)
	if !ok || err == nil || answer.Body != nil {
		t.Errorf("a stranger got %+v, %v, %v", answer, ok, err)
	}
	req := mapping.Request{Method: http.MethodPost, URL: "https://h.test/?echo=a%3Cb"}
	answer, _, _ = hs.Answer(req, now)
	if string(answer.Body) != "a<b" || !strings.HasPrefix(answer.ContentType, "text/plain") {
		t.Errorf("the echo is %+v", answer)
	}
	req.Method = http.MethodGet
	_, ok, _ = hs.Answer(req, now)
	if ok {
		t.Error("a GET was taken for a POST's handshake")
	}
}

// A header passes only if it holds the one right signature.
func FuzzVerify(f *testing.F) {
	right := mac("new-secret", "1800000000."+body)
	f.Add("t=1800000000,v1=" + right)
	f.Add("t=,v1=,,=,t=-1")
	v := newVerifier(f, listed, rotating())
	f.Fuzz(func(t *testing.T, header string) {
		_, err := v.Verify(request("Sig", header), now)
		_, refused := errors.AsType[*signature.Refusal](err)
		if !refused && (err != nil || !strings.Contains(strings.ToLower(header), right)) {
			t.Fatalf("got %v", err)
		}
	})
}
