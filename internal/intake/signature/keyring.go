package signature

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/sluice/sluice/internal/pack"
)

// Secrets finds a secret's current value by its name.
type Secrets interface {
	Secret(name string) (string, error)
}

// errOtherScheme says that a secret lacks the prefix of a scheme's keys. The
// prefix is what keeps a public key from ever serving as a shared one.
var errOtherScheme = errors.New("does not start with")

// A namedKey is one of a scheme's secrets. It is looked up at each use, and
// decoded again only when it has changed.
type namedKey struct {
	name string
	last atomic.Pointer[loadedKey]
}

type loadedKey struct {
	key
	name, secret string
}

func (k *namedKey) load(secrets Secrets, scheme *pack.Scheme) (*loadedKey, error) {
	secret, err := secrets.Secret(k.name)
	if err != nil {
		return nil, err
	}
	if last := k.last.Load(); last != nil && last.secret == secret {
		return last, nil
	}
	text, ok := strings.CutPrefix(secret, scheme.Key.Prefix)
	if !ok {
		return nil, fmt.Errorf("secret %s %w %s", k.name, errOtherScheme, scheme.Key.Prefix)
	}
	raw, ok := decode(scheme.Key.Encoding, text)
	if !ok {
		return nil, fmt.Errorf("secret %s is not a key in %s", k.name, cmp.Or(scheme.Key.Encoding, pack.Text))
	}
	made, err := newKey(scheme.Algorithm, raw)
	if err != nil {
		return nil, fmt.Errorf("secret %s %w", k.name, err)
	}
	loaded := &loadedKey{made, k.name, secret}
	k.last.Store(loaded)
	return loaded, nil
}
