// Package secret looks up the secrets that packs name, and Sluice's own.
package secret

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// ErrNotSet says that a secret has no value, as opposed to one that cannot be read.
var ErrNotSet = errors.New("is not set")

// A Source finds a secret in the environment variable of its name, or else in
// the file of that name. It keeps nothing, so a rotation needs no restart.
type Source struct {
	// Dir holds one file for each secret. Empty means the environment alone.
	Dir string
}

// Secret returns the named secret, less a final newline. An empty one counts
// as missing, since it would make every signature easy to forge.
func (s Source) Secret(name string) (string, error) {
	value := os.Getenv(name)
	if value == "" && s.Dir != "" && filepath.IsLocal(name) {
		data, err := os.ReadFile(filepath.Join(s.Dir, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("secret %s: %w", name, err)
		}
		value = strings.TrimPrefix(string(data), "\ufeff")
	}
	if line, ok := strings.CutSuffix(value, "\n"); ok {
		value = strings.TrimSuffix(line, "\r")
	}
	switch {
	case value != "":
		return value, nil
	case s.Dir == "":
		return "", fmt.Errorf("secret %s %w: export it, or put it in a --secrets folder", name, ErrNotSet)
	}
	return "", fmt.Errorf("secret %s %w: export it, or write it to %s", name, ErrNotSet, filepath.Join(s.Dir, name))
}
