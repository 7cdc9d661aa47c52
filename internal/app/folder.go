package app

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/streams"
)

const folderEvery = 400 * time.Millisecond

// A packFolder keeps the store in step with a folder of packs. It polls, which
// also works for symlinked mounts and network disks.
type packFolder struct {
	dir string
	// ledger is a file of the namespaces that came from the folder. They alone
	// are removed when their files go.
	ledger string
	log    *slog.Logger

	packs   []*pack.Pack
	applied string // the listing that packs were read under
}

// loadFolder returns nil if the process has no folder.
func loadFolder(cfg Config) (f *packFolder, err error) {
	if cfg.Packs != "" {
		f = &packFolder{dir: cfg.Packs, ledger: filepath.Join(cfg.Data, "namespaces"), log: cfg.Log}
		f.applied = f.listing()
		f.packs, err = pack.LoadDir(f.dir)
	}
	return f, err
}

// listing changes when a file does.
func (f *packFolder) listing() string {
	var listing strings.Builder
	entries, _ := os.ReadDir(f.dir) // loading will say what is wrong
	for _, entry := range entries {
		if info, err := os.Stat(filepath.Join(f.dir, entry.Name())); err == nil && !info.IsDir() {
			fmt.Fprintln(&listing, entry.Name(), info.Size(), info.ModTime().UnixNano())
		}
	}
	return listing.String()
}

func (f *packFolder) apply(ctx context.Context, store *streams.Store) error {
	if err := store.Packs().Put(ctx, f.packs); err != nil {
		return err
	}
	var namespaces []string
	for _, p := range f.packs {
		namespaces = append(namespaces, p.Namespace)
	}
	ledger, _ := os.ReadFile(f.ledger) // without it, nothing is removed
	gone := slices.DeleteFunc(strings.Fields(string(ledger)), func(namespace string) bool { return slices.Contains(namespaces, namespace) })
	if err := f.remove(ctx, store, gone); err != nil {
		return err
	}
	return os.WriteFile(f.ledger, []byte(strings.Join(namespaces, "\n")+"\n"), 0o600)
}

// remove uninstalls those of namespaces that are still installed.
func (f *packFolder) remove(ctx context.Context, store *streams.Store, namespaces []string) error {
	if len(namespaces) == 0 {
		return nil
	}
	installed, _, err := store.Packs().Changes(ctx, 0)
	if err != nil {
		return err
	}
	for _, p := range installed {
		if p.Encoded == nil || !slices.Contains(namespaces, p.Namespace) {
			continue
		}
		if err := store.Packs().Remove(ctx, p.Namespace); err != nil {
			return err
		}
		f.log.Warn("removed a pack whose file is gone", "namespace", p.Namespace)
	}
	return nil
}

func (f *packFolder) watch(ctx context.Context, store *streams.Store) {
	previous := f.applied
	store.Loops().Every(ctx, folderEvery, "apply the pack folder", func(ctx context.Context) error {
		// An editor may save in steps, so a change must hold still for a round.
		listing := f.listing()
		settled := listing == previous
		if previous = listing; !settled || listing == f.applied {
			return nil
		}
		packs, err := pack.LoadDir(f.dir)
		if err != nil {
			for mistake := range strings.Lines(err.Error()) {
				f.log.Error("keeping the last good packs: " + strings.TrimSpace(mistake))
			}
		} else {
			f.packs = packs
			if err := f.apply(ctx, store); err != nil {
				return err
			}
		}
		f.applied = listing
		return nil
	})
}
