package signature

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/intake/mapping"
	"github.com/sluice/sluice/internal/pack"
)

// maxSignatures bounds the work that one request can ask for.
const maxSignatures = 8

// A scheme is one compiled way to sign.
type scheme struct {
	pack.Scheme
	secrets   Secrets
	keys      []namedKey
	signed    signedText
	unescaper *strings.Replacer
}

func newScheme(declared pack.Scheme, secrets Secrets) (*scheme, error) {
	signed, err := compileSigned(declared.Signed)
	if err != nil {
		return nil, err
	}
	s := &scheme{declared, secrets, make([]namedKey, len(declared.Secret)), signed, newUnescaper(declared.URL.Unescape)}
	for i, name := range declared.Secret {
		s.keys[i].name = name
	}
	return s, nil
}

// verify returns the key that the request was signed with. The age is judged
// last, so that a stale timestamp always means a request that the vendor signed.
func (s *scheme) verify(view *mapping.View, now time.Time) (*loadedKey, error) {
	signatures, err := s.signatures(view)
	if err != nil {
		return nil, err
	}
	from, err := s.signing(view)
	if err != nil {
		return nil, err
	}
	signer, err := s.findSigner(from, signatures)
	if err != nil {
		return nil, err
	}
	if !s.BodyDigest.IsZero() && !strings.EqualFold(view.Text(s.BodyDigest), bodyDigest(view.Body)) {
		return nil, refuse(BodyMismatch, "%s is not the SHA-256 of the body", s.BodyDigest)
	}
	if s.Timestamp != nil {
		err = checkAge(s.Timestamp, from.timestamp, now)
	}
	return signer, err
}

// signatures returns the decoded signatures that the request offers.
func (s *scheme) signatures(view *mapping.View) (signatures [][]byte, _ error) {
	text := s.signatureText(view)
	if text == "" {
		return nil, refuse(MissingSignature, "the request has no %s", s.From)
	}
	offered := false
	for entry := range s.entries(text, s.Prefix) {
		offered = true
		if signature, ok := decode(s.Encoding, entry); ok {
			signatures = append(signatures, signature)
			if len(signatures) == maxSignatures {
				break
			}
		}
	}
	switch {
	case !offered:
		return nil, refuse(MissingSignature, "%s has nothing that starts with %q", s.From, s.Prefix)
	case signatures == nil:
		return nil, refuse(MalformedSignature, "the signature in %s is not in %s", s.From, s.Encoding)
	}
	return signatures, nil
}

// signatureText returns the field that holds the signatures. A token in each
// item counts only if all the items agree on it.
func (s *scheme) signatureText(view *mapping.View) (text string) {
	if s.Each.IsZero() {
		return view.Text(s.From)
	}
	body, _ := view.JSON() // an unreadable body has no items
	s.Each.In(body).ForEach(func(_, item gjson.Result) bool {
		token := mapping.Text(s.From.Path.In(item.Raw))
		if text == "" {
			text = token
		} else if token != text {
			text = ""
		}
		return text != ""
	})
	return text
}

// entries yields what follows prefix in each entry of text that has it.
func (s *scheme) entries(text, prefix string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for more := true; more; {
			entry := text
			more = false
			if s.Separator != "" {
				entry, text, more = strings.Cut(text, s.Separator)
			}
			if value, ok := strings.CutPrefix(strings.TrimSpace(entry), prefix); ok && !yield(value) {
				return
			}
		}
	}
}

// signing gathers from the request what the signed text may need.
func (s *scheme) signing(view *mapping.View) (from signing, err error) {
	from = signing{view: view, url: view.URL}
	if s.URL.Unescape != "" {
		from.url = s.unescaper.Replace(from.url)
	}
	if s.Timestamp != nil {
		from.timestamp = s.timestamp(view)
		if from.timestamp == "" {
			return from, refuse(MissingTimestamp, "the request has no timestamp in %s", s.Timestamp.From)
		}
	}
	if !s.BodyDigest.IsZero() && view.Text(s.BodyDigest) == "" {
		return from, refuse(MissingField, "the request has no %s", s.BodyDigest)
	}
	if s.signed.usesForm {
		from.form, err = sortedForm(view.Body)
	}
	return from, err
}

func (s *scheme) timestamp(view *mapping.View) string {
	text := view.Text(s.Timestamp.From)
	if s.Timestamp.Prefix == "" && s.Timestamp.From != s.From {
		return text
	}
	for entry := range s.entries(text, s.Timestamp.Prefix) {
		return entry
	}
	return ""
}

// findSigner tries each secret in turn. While one of them is missing it refuses
// nothing, since that may be the one that the vendor used.
func (s *scheme) findSigner(from signing, signatures [][]byte) (*loadedKey, error) {
	urls := append(make([]string, 0, 2), from.url)
	if s.URL.OptionalPort {
		urls = append(urls, togglePort(from.url))
	}
	var missing, unfit error
	tried := false
	for i := range s.keys {
		k, err := s.keys[i].load(s.secrets, &s.Scheme)
		if errors.Is(err, errOtherScheme) {
			unfit = err
			continue
		} else if err != nil {
			missing = err
			continue
		}
		tried, from.secret = true, k.secret
		for _, from.url = range urls {
			m, err := s.signed.render(from)
			if err != nil {
				return nil, err
			}
			if k.verifies(m, signatures) {
				return k, nil
			}
		}
	}
	switch {
	case missing != nil:
		return nil, fmt.Errorf("%w: %w", ErrSecretMissing, missing)
	case !tried:
		return nil, unfit
	}
	return nil, refuse(Mismatch, "%s is not the %s that %s gives", s.From, s.Algorithm, strings.Join(s.Secret, " or "))
}

func bodyDigest(body []byte) string {
	sum := sha256.Sum256(body)
	return hex.EncodeToString(sum[:])
}
