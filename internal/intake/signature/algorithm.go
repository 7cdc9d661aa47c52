package signature

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // some vendors offer nothing better
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"hash"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/pack"
)

// A message is a signed text in pieces, so that a body is never copied into it.
type message [][]byte

func (m message) sum(h hash.Hash) []byte {
	for _, piece := range m {
		h.Write(piece)
	}
	return h.Sum(nil)
}

// A key checks signatures. It is safe for concurrent use.
type key interface {
	// verifies reports whether any of the signatures is right for m.
	verifies(m message, signatures [][]byte) bool
}

// newKey makes a key from its bytes. Its errors do not quote them.
func newKey(algorithm pack.Algorithm, raw []byte) (key, error) {
	switch algorithm {
	case pack.HMACSHA1:
		return hmacKey(sha1.New, raw), nil
	case pack.HMACSHA256:
		return hmacKey(sha256.New, raw), nil
	case pack.HMACSHA512:
		return hmacKey(sha512.New, raw), nil
	case pack.SHA1:
		return digestKey(sha1.New), nil
	case pack.SHA256:
		return digestKey(sha256.New), nil
	case pack.SHA512:
		return digestKey(sha512.New), nil
	case pack.Token:
		return sharedKey(func(message) []byte { return raw }), nil
	case pack.Ed25519:
		if len(raw) == ed25519.PublicKeySize {
			return ed25519Key(raw), nil
		}
		if public, ok := parsePublicKey(raw).(ed25519.PublicKey); ok {
			return ed25519Key(public), nil
		}
		return nil, errors.New("is not an Ed25519 public key: 32 bytes, DER or PEM")
	case pack.ECDSASHA256:
		if public, ok := parsePublicKey(raw).(*ecdsa.PublicKey); ok {
			return ecdsaKey{public}, nil
		}
		return nil, errors.New("is not an ECDSA public key in DER or PEM")
	default:
		return nil, fmt.Errorf("is for the unknown algorithm %q", algorithm)
	}
}

// parsePublicKey returns nil for what is no public key.
func parsePublicKey(raw []byte) any {
	if block, _ := pem.Decode(raw); block != nil {
		raw = block.Bytes
	}
	public, err := x509.ParsePKIXPublicKey(raw)
	if err != nil {
		return nil
	}
	return public
}

// A sharedKey makes the one right signature, so it can both sign and verify.
type sharedKey func(message) []byte

func (sign sharedKey) verifies(m message, signatures [][]byte) bool {
	right := sign(m)
	return slices.ContainsFunc(signatures, func(signature []byte) bool {
		return subtle.ConstantTimeCompare(signature, right) == 1
	})
}

// hmacKey reuses its states, since keying one costs as much as a short body.
func hmacKey(newHash func() hash.Hash, raw []byte) sharedKey {
	states := sync.Pool{New: func() any { return hmac.New(newHash, raw) }}
	return func(m message) []byte {
		state := states.Get().(hash.Hash)
		defer states.Put(state)
		state.Reset()
		return m.sum(state)
	}
}

func digestKey(newHash func() hash.Hash) sharedKey {
	return func(m message) []byte { return m.sum(newHash()) }
}

type ed25519Key ed25519.PublicKey

func (k ed25519Key) verifies(m message, signatures [][]byte) bool {
	text := slices.Concat(m...)
	return slices.ContainsFunc(signatures, func(signature []byte) bool {
		return ed25519.Verify(ed25519.PublicKey(k), text, signature)
	})
}

type ecdsaKey struct{ public *ecdsa.PublicKey }

func (k ecdsaKey) verifies(m message, signatures [][]byte) bool {
	digest := m.sum(sha256.New())
	return slices.ContainsFunc(signatures, func(signature []byte) bool {
		return ecdsa.VerifyASN1(k.public, digest, signature)
	})
}
