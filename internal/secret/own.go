package secret

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// An Own is a secret that Sluice can generate if the operator sets none.
type Own struct {
	Source Source
	Name   string
	// File holds the generated one. Empty means that only the operator's counts.
	File string
	// Shortest keeps it from being guessed.
	Shortest int
}

// Value returns the operator's secret, or else the generated one. A secret
// that is set but cannot be read is an error, and never passed over.
func (o Own) Value() (value string, generated bool, err error) {
	origin := "secret " + o.Name
	value, err = o.Source.Secret(o.Name)
	if errors.Is(err, ErrNotSet) {
		if data, readErr := os.ReadFile(o.File); !errors.Is(readErr, fs.ErrNotExist) {
			origin, value, generated, err = o.File, string(data), true, readErr
		}
	}
	if err != nil {
		return "", false, err
	}
	value = strings.TrimSpace(value)
	if len(value) < o.Shortest {
		return "", false, fmt.Errorf("%s must have at least %d random characters", origin, o.Shortest)
	}
	return value, generated, nil
}

// Ensure is like Value, but first generates the secret if there is none. The
// caller must have File's folder to itself.
func (o Own) Ensure() (value string, generated bool, err error) {
	if value, generated, err = o.Value(); !errors.Is(err, ErrNotSet) {
		return value, generated, err
	}
	for len(value) < o.Shortest {
		value += rand.Text()
	}
	if err := writeDurably(o.File, value+"\n"); err != nil {
		return "", false, fmt.Errorf("generate %s: %w", o.File, err)
	}
	return value, true, nil
}

// writeDurably has a file reach the disk whole, and before anything that is
// encrypted with it. Only its owner can read it.
func writeDurably(path, text string) error {
	draft, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(text)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
