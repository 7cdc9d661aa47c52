package pack

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/pack/formula"
)

// A Signature says how a request proves that the vendor sent it. It is written
// as a map, or as the word none.
type Signature struct {
	// None accepts every request.
	None bool `json:"-"`
	Scheme
	Or   []Scheme `json:"or,omitempty" doc:"Other schemes, any of which will do. Their secret defaults to the first scheme's."`
	Once bool     `json:"once,omitempty" doc:"True if the signed text is new for each event, but leaves the event out. A signature that is used again then makes no new event."`
}

// A Scheme is one way to sign a request.
type Scheme struct {
	Algorithm  Algorithm  `json:"algorithm" doc:"hmac-sha256, hmac-sha1, hmac-sha512, sha256, sha1, sha512, ed25519, ecdsa-sha256 or token."`
	Secret     []string   `json:"secret,omitempty" doc:"The name of the secret or public key, or a list of names while rotating."`
	Key        Key        `json:"key,omitzero" doc:"How the secret's text becomes a key."`
	From       Field      `json:"from,omitzero" doc:"Where the signature is, such as header:X-Signature."`
	Each       Path       `json:"each,omitzero" doc:"For a token that every item carries: the array of items. From is then a path in each of them."`
	Separator  string     `json:"separator,omitempty" doc:"What stands between the entries, if there may be several."`
	Prefix     string     `json:"prefix,omitempty" doc:"What precedes a signature, such as sha256=. Entries without it are ignored."`
	Encoding   Encoding   `json:"encoding,omitempty" doc:"hex (the default), base64 or base64url. A token is text."`
	Signed     string     `json:"signed,omitempty" doc:"The signed text, from body, method, url, timestamp, form, secret, header, query and payload. Defaults to {!body}."`
	Timestamp  *Timestamp `json:"timestamp,omitempty" doc:"When the request was signed."`
	URL        SignedURL  `json:"url,omitzero" doc:"How the vendor writes the URL that it signs."`
	BodyDigest Field      `json:"bodyDigest,omitzero" doc:"A signed field that must hold the body's SHA-256 in hex."`
}

// An Algorithm makes or checks signatures.
type Algorithm string

// The algorithms. A plain digest is no HMAC: its signed text holds the secret.
const (
	HMACSHA1    Algorithm = "hmac-sha1"
	HMACSHA256  Algorithm = "hmac-sha256"
	HMACSHA512  Algorithm = "hmac-sha512"
	SHA1        Algorithm = "sha1"
	SHA256      Algorithm = "sha256"
	SHA512      Algorithm = "sha512"
	Ed25519     Algorithm = "ed25519"
	ECDSASHA256 Algorithm = "ecdsa-sha256"
	Token       Algorithm = "token"
)

// UsesPublicKey reports whether the algorithm's secret can only verify.
func (a Algorithm) UsesPublicKey() bool { return a == Ed25519 || a == ECDSASHA256 }

// An Encoding writes bytes as text.
type Encoding string

// The encodings.
const (
	Text      Encoding = "text"
	Hex       Encoding = "hex"
	Base64    Encoding = "base64"
	Base64URL Encoding = "base64url"
)

// A Key says how a secret's text becomes a key.
type Key struct {
	Prefix   string   `json:"prefix,omitempty" doc:"What the secret starts with, and is not part of the key. A secret without it is not for this scheme."`
	Encoding Encoding `json:"encoding,omitempty" doc:"text (the default), hex, base64 or base64url."`
}

// A Timestamp is signed as it was received, and read only to judge its age.
type Timestamp struct {
	From      Field      `json:"from,omitzero" doc:"Where the timestamp is. It may share the signature's header."`
	Prefix    string     `json:"prefix,omitempty" doc:"What precedes it, such as t=."`
	Format    TimeFormat `json:"format,omitempty" doc:"seconds (the default), milliseconds or rfc3339."`
	Tolerance *Duration  `json:"tolerance,omitempty" doc:"How far it may be from now, either way. Defaults to 5m; 0 accepts any age."`
}

// A TimeFormat writes an instant as text.
type TimeFormat string

// The time formats.
const (
	Seconds      TimeFormat = "seconds"
	Milliseconds TimeFormat = "milliseconds"
	RFC3339      TimeFormat = "rfc3339"
)

// SignedURL describes how a vendor changes the public URL before it signs it.
type SignedURL struct {
	Unescape     string `json:"unescape,omitempty" doc:"The characters whose percent escapes are decoded."`
	OptionalPort bool   `json:"optionalPort,omitempty" doc:"True if the URL may be signed with or without its port."`
}

// SignedNames lists what a Scheme's signed text can hold.
func SignedNames() []string {
	return append(ItemNames(), "body", "method", "url", "timestamp", "form", "secret")
}

// Schemes returns the ways to sign, with their defaults filled in.
func (s *Signature) Schemes() []Scheme {
	if s == nil || s.None {
		return nil
	}
	schemes := append([]Scheme{s.Scheme}, s.Or...)
	for i := range schemes {
		scheme := &schemes[i]
		if scheme.Secret == nil {
			scheme.Secret = s.Secret
		}
		if scheme.Algorithm == Token {
			scheme.Encoding = cmp.Or(scheme.Encoding, Text)
		} else {
			scheme.Encoding, scheme.Signed = cmp.Or(scheme.Encoding, Hex), cmp.Or(scheme.Signed, "{!body}")
		}
	}
	return schemes
}

// signatureMap is a Signature without its shorthand.
type signatureMap Signature

// MarshalJSON implements [json.Marshaler].
func (s Signature) MarshalJSON() ([]byte, error) {
	if s.None {
		return json.Marshal("none")
	}
	return json.Marshal(signatureMap(s))
}

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Signature) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		return unmarshalStrictly(data, (*signatureMap)(s))
	}
	s.None = string(data) == `"none"`
	if !s.None {
		return errors.New("must be a map, or none to accept unsigned requests")
	}
	return nil
}

func (s *Signature) check(c checker) {
	touchesMore := func(r Rule) bool { return len(r.Also) > 0 }
	if s != nil && s.Once && c.pack.Envelope != nil && slices.ContainsFunc(c.pack.Envelope.Rules, touchesMore) {
		c.at("once").failf("allows one event to a request, so no rule can have also")
	}
	for i, scheme := range s.Schemes() {
		if s.Once && scheme.Algorithm == Token {
			c.at("once").failf("a token is the same for every event")
		}
		if i == 0 {
			scheme.check(c)
			checkSecretNames(c.at("secret"), s.Secret)
			continue
		}
		scheme.check(c.at("or", i-1))
		if own := s.Or[i-1].Secret; own != nil {
			checkSecretNames(c.at("or", i-1, "secret"), own)
		}
	}
}

func (s Scheme) check(c checker) {
	if s.Algorithm == "" {
		c.at("algorithm").failf("is required, such as %s", HMACSHA256)
	}
	checkChoice(c.at("algorithm"), s.Algorithm,
		HMACSHA1, HMACSHA256, HMACSHA512, SHA1, SHA256, SHA512, Ed25519, ECDSASHA256, Token)
	checkChoice(c.at("key", "encoding"), s.Key.Encoding, Text, Hex, Base64, Base64URL)
	if s.From.IsZero() {
		c.at("from").failf("is required, such as header:X-Signature")
	}
	if s.Timestamp != nil {
		if s.Timestamp.From.IsZero() {
			c.at("timestamp", "from").failf("is required, such as header:X-Timestamp")
		}
		checkChoice(c.at("timestamp", "format"), s.Timestamp.Format, Seconds, Milliseconds, RFC3339)
	}
	if !s.Each.IsZero() && (s.Algorithm != Token || s.From.Origin != InItem) {
		c.at("each").failf("needs algorithm: token, and a from such as .token")
	}
	if s.Algorithm == Token {
		checkChoice(c.at("encoding"), s.Encoding, Text, Hex, Base64, Base64URL)
		if s.Signed != "" {
			c.at("signed").failf("a token signs nothing")
		}
		return
	}
	checkChoice(c.at("encoding"), s.Encoding, Hex, Base64, Base64URL)
	s.checkSigned(c.at("signed"))
}

func (s Scheme) checkSigned(c checker) {
	signed, err := formula.CompileText(s.Signed, SignedNames()...)
	switch {
	case err != nil:
		c.failf("%v", err)
	case !strings.Contains(s.Signed, "{!"):
		c.failf(`is fixed text, so one signature would fit every request; write formulas, as in "{!body}"`)
	case strings.HasPrefix(string(s.Algorithm), "sha") && !signed.Uses("secret"):
		c.failf("must hold {!secret}, or anyone could compute a plain %s; for an HMAC write algorithm: hmac-%[1]s",
			s.Algorithm)
	case signed.Uses("timestamp") && s.Timestamp == nil:
		c.failf("holds {!timestamp}, but no timestamp key says where it is")
	}
}

// A Handshake is a request by which a vendor tests the endpoint. It gets an
// answer of its own, and makes no event.
type Handshake struct {
	Method    string          `json:"method,omitempty" doc:"POST (the default) or GET."`
	When      string          `json:"when,omitempty" doc:"A condition over payload, header and query that tells the handshake from an event."`
	Signature *Signature      `json:"signature,omitempty" doc:"How the handshake proves itself, or none. Defaults to the pack's signature."`
	Sign      Field           `json:"sign,omitzero" doc:"A challenge to sign with the key that verified the request. The answer's formulas see the result as signature."`
	Status    int             `json:"status,omitempty" doc:"The answer's status. Defaults to 200."`
	JSON      json.RawMessage `json:"json,omitempty" doc:"A JSON answer, with formulas."`
	Text      string          `json:"text,omitempty" doc:"A plain text answer, with formulas."`
}

// AnswerNames lists what the formulas of the handshake's answer see.
func (h Handshake) AnswerNames() []string {
	if h.Sign.IsZero() {
		return ItemNames()
	}
	return append(ItemNames(), "signature")
}

func (h Handshake) check(c checker) {
	checkChoice(c.at("method"), h.Method, http.MethodPost, http.MethodGet)
	if h.When == "" && h.Method != http.MethodGet {
		c.at("when").failf("is required, or every event would be taken for a handshake")
	}
	checkFormula(c.at("when"), h.When, ItemNames())
	h.Signature.check(c.at("signature"))
	if !h.Sign.IsZero() {
		h.checkSign(c.at("sign"))
	}
	checkSuccess(c.at("status"), h.Status)
	checkTemplate(c.at("text"), h.Text, h.AnswerNames())
	if h.JSON == nil {
		return
	}
	if h.Text != "" {
		c.at("text").failf("give json or text, not both")
	}
	checkDocument(c.at("json"), h.JSON, h.AnswerNames())
}

// checkSign keeps a handshake from signing text for anyone who asks.
func (h Handshake) checkSign(c checker) {
	signature := h.Signature
	if signature == nil {
		signature = c.pack.Signature
	}
	schemes := signature.Schemes()
	keyed := len(schemes) > 0
	for _, scheme := range schemes {
		keyed = keyed && slices.Contains([]Algorithm{HMACSHA1, HMACSHA256, HMACSHA512}, scheme.Algorithm)
	}
	if !keyed {
		c.failf("needs a handshake that is itself verified by an HMAC, or anyone could have any text signed")
	}
}

func checkSuccess(c checker, status int) {
	if status != 0 && (status < 200 || status > 299) {
		c.failf("want a status from 200 to 299, not %d", status)
	}
}
