package console

import (
	"path/filepath"

	"github.com/sluice/sluice/internal/secret"
)

const (
	// TokenSecret names the secret that holds the token, if the operator chooses it.
	TokenSecret = "SLUICE_CONSOLE_TOKEN" //nolint:gosec // a name, not a value
	// TokenFile holds the token otherwise, in the data folder.
	TokenFile = "console.token"
)

// A Token opens the console. It is looked up at each use, so that a rotation
// needs no restart.
type Token struct {
	own       secret.Own
	generated string
}

// LoadToken returns the token in [TokenSecret] if that is set. Otherwise it is
// the one in dataDir, which is made at first use and outlives a restart.
func LoadToken(secrets secret.Source, dataDir string) (*Token, error) {
	file := filepath.Join(dataDir, TokenFile)
	t := &Token{own: secret.Own{Source: secrets, Name: TokenSecret, File: file, Shortest: 16}}
	value, generated, err := t.own.Ensure()
	if generated {
		t.generated = value
	} else {
		t.own.File = "" // or losing the secret would bring an old token back
	}
	return t, err
}

// Generated returns the token if Sluice made it, and nothing if it is the
// operator's secret.
func (t *Token) Generated() string { return t.generated }
