package accounts

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/sluice/sluice/internal/secret"
)

// KeySecret names the secret under which accounts and tokens are encrypted.
const KeySecret = "SLUICE_KEY" //nolint:gosec // a name, not a value

// A Key says where the encryption key is: in the secret [KeySecret], or else
// in the file that [Key.Ensure] made. It is looked up at each use.
type Key struct {
	Secrets secret.Source
	DataDir string
}

func (k Key) own() secret.Own {
	return secret.Own{Source: k.Secrets, Name: KeySecret, File: filepath.Join(k.DataDir, "sluice.key"), Shortest: 32}
}

// Ensure generates a key in the data folder, unless there is one already.
func (k Key) Ensure() error {
	_, _, err := k.own().Ensure()
	return err
}

func (k Key) cipher() (cipher.AEAD, error) {
	text, _, err := k.own().Value()
	if errors.Is(err, secret.ErrNotSet) {
		return nil, fmt.Errorf("no key to encrypt accounts with: "+
			"give every replica the same one, from openssl rand -base64 32 (%w)", err)
	} else if err != nil {
		return nil, err
	}
	key, err := hkdf.Key(sha256.New, []byte(text), nil, "sluice accounts", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
