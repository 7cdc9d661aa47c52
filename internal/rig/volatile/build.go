package volatile

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const natsModule = "github.com/nats-io/nats-server/v2"

//go:embed file.go
var fileSource []byte

// storeSources write the server's streams, consumers and Raft logs.
var storeSources = []string{"server/filestore.go", "server/raft.go"}

var useVolatileFiles = strings.NewReplacer(
	"\nimport (\n", "\nimport (\n\t\""+natsModule+"/volatile\"\n",
	"*os.File", "*volatile.File",
	"os.Open(", "volatile.Open(",
	"os.OpenFile(", "volatile.OpenFile(",
	"os.WriteFile(", "volatile.WriteFile(",
)

// BuildNATS builds the module's pinned NATS server as program, with a [File]
// wherever its store has an [os.File]. It must run inside the module. It edits
// a copy of the source in the folder work, which should always be the same one,
// so that Go's build cache applies.
func BuildNATS(ctx context.Context, program, work string) error {
	source, err := goCommand(ctx, "list", "-m", "-f", "{{.Dir}}", natsModule)
	if err != nil {
		return err
	}
	if err := os.RemoveAll(work); err != nil {
		return err
	}
	edited := filepath.Join(work, "nats-server")
	if err := copyEdited(edited, source); err != nil {
		return fmt.Errorf("copy the NATS server's source: %w", err)
	}
	goMod, err := copyGoMod(ctx, work)
	if err != nil {
		return err
	}
	if _, err := goCommand(ctx, "mod", "edit", "-replace", natsModule+"="+edited, goMod); err != nil {
		return err
	}
	_, err = goCommand(ctx, "build", "-buildvcs=false", "-modfile", goMod, "-o", program, natsModule)
	return err
}

func copyEdited(to, from string) error {
	if err := os.CopyFS(to, os.DirFS(from)); err != nil {
		return err
	}
	root, err := os.OpenRoot(to)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range storeSources {
		text, err := root.ReadFile(name)
		if err != nil {
			return err
		}
		if err := root.WriteFile(name, []byte(useVolatileFiles.Replace(string(text))), 0o600); err != nil {
			return err
		}
	}
	return errors.Join(root.Mkdir("volatile", 0o750), root.WriteFile("volatile/file.go", fileSource, 0o600))
}

// copyGoMod copies the module's go.mod and go.sum, and returns the new go.mod.
func copyGoMod(ctx context.Context, to string) (string, error) {
	module, err := goCommand(ctx, "list", "-m", "-f", "{{.Dir}}")
	if err != nil {
		return "", err
	}
	for _, name := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile(filepath.Join(module, name))
		if err != nil {
			return "", err
		}
		if err := os.WriteFile(filepath.Join(to, name), text, 0o600); err != nil { //nolint:gosec // our own folder
			return "", err
		}
	}
	return filepath.Join(to, "go.mod"), nil
}

func goCommand(ctx context.Context, args ...string) (string, error) {
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", args...) //nolint:gosec // our own module
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w: %s", args[0], err, bytes.TrimSpace(complaint.Bytes()))
	}
	return strings.TrimSpace(string(out)), nil
}
