package secret_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/internal/secret"
)

func TestAnUnreadableSecretIsNotReplacedByAGeneratedOne(t *testing.T) {
	own := secret.Own{
		Source:   secret.Source{Dir: t.TempDir()},
		Name:     "OWN_KEY",
		File:     filepath.Join(t.TempDir(), "own.key"),
		Shortest: 32,
	}
	// Docker leaves a folder where a mounted file is missing.
	if err := os.Mkdir(filepath.Join(own.Source.Dir, own.Name), 0o700); err != nil {
		t.Fatal(err)
	}
	if _, generated, err := own.Ensure(); err == nil || generated {
		t.Errorf("generated: %t, %v", generated, err)
	}
	if _, err := os.Stat(own.File); err == nil {
		t.Error("the file was written")
	}
}
