// Package install changes the installed packs with care. It finds what an edit
// would undo and what waiting work it touches, and keeps the store in step with
// a folder of packs.
package install

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/streams"
)

// A Store has the installed packs.
type Store interface {
	// Changes returns what has changed since a revision, oldest first.
	Changes(ctx context.Context, since uint64) ([]streams.PackChange, uint64, error)
	Put(ctx context.Context, packs []*pack.Pack) error
}

// A Stored pack is one that is installed.
type Stored struct {
	// Pack is nil if this release cannot read it, and Err then says why.
	Pack *pack.Pack
	Err  error

	encoded []byte
}

// Installed is the store's packs, by namespace.
type Installed map[string]Stored

// Read returns the installed packs. One that is unreadable hides no other.
func Read(ctx context.Context, store Store) (Installed, error) {
	changes, _, err := store.Changes(ctx, 0)
	if err != nil {
		return nil, err
	}
	installed := Installed{}
	for _, change := range changes {
		if change.Encoded == nil {
			delete(installed, change.Namespace)
			continue
		}
		p, err := pack.Decode(change.Encoded)
		if err != nil {
			err = fmt.Errorf("the installed pack of %s cannot be read: %w", change.Namespace, err)
		}
		installed[change.Namespace] = Stored{Pack: p, Err: err, encoded: change.Encoded}
	}
	return installed, nil
}

// CheckVars refuses packs that would put a var back on its default, although
// the installed pack was given another value. It names no value.
func (in Installed) CheckVars(packs []*pack.Pack) error {
	var errs []error
	for _, p := range packs {
		if lost := p.LostVars(in[p.Namespace].encoded); len(lost) > 0 {
			errs = append(errs, fmt.Errorf("pack %s would go back to the default of %s: the installed one has "+
				"another value, and the environment sets none. Set it, or run `sluice pack apply --use-defaults`",
				p.Namespace, strings.Join(lost, ", ")))
		}
	}
	return errors.Join(errs...)
}
