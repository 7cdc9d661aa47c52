package pipeline

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
)

// An Object is one thing at a vendor, such as a contact. Its events run one
// at a time, in arrival order.
type Object struct {
	Namespace string `json:"namespace"`
	Account   string `json:"account,omitempty"`
	Kind      string `json:"objectKind"`
	SourceID  string `json:"sourceId"`
}

// Key returns the object's fixed-size identity.
func (o Object) Key() Digest { return DigestOf(o.Namespace, o.Account, o.Kind, o.SourceID) }

// A Digest stands for a list of texts. Its text form is safe in a header, a
// subject and a URL.
type Digest [16]byte

// DigestOf digests parts. Each keeps its position, so ("a", "") and ("", "a") differ.
func DigestOf(parts ...string) Digest {
	text := make([]byte, 0, 256)
	for _, part := range parts {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(text)
	return Digest(sum[:len(Digest{})])
}

func (d Digest) String() string { return base64.RawURLEncoding.EncodeToString(d[:]) }

// MarshalText implements [encoding.TextMarshaler].
func (d Digest) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Digest) UnmarshalText(text []byte) error {
	raw, err := base64.RawURLEncoding.AppendDecode(make([]byte, 0, len(Digest{})), text)
	if err != nil || len(raw) != len(d) {
		return fmt.Errorf("%q is not a digest", string(text))
	}
	*d = Digest(raw)
	return nil
}
