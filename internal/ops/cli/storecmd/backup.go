// Package storecmd has the commands that back the store up and restore it.
package storecmd

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/ops/cli/flags"
	"github.com/sluice/sluice/internal/ops/cli/ui"
	"github.com/sluice/sluice/streams"
)

// Backup is `sluice backup`.
type Backup struct {
	File string `arg:"" help:"The file to write. It must not exist."`
	flags.Operator
}

func (*Backup) Help() string {
	return `Sluice may be running. The file holds payloads, so only its owner can read it.
It holds no secrets folder and not the key to accounts' tokens.

Examples:

  sluice backup sluice.zip
  sluice backup sluice.zip --nats nats://nats.internal:4222`
}

func (c *Backup) Run(ctx context.Context, term *ui.Terminal) error {
	if _, err := os.Stat(c.File); !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, fmt.Errorf("%s exists already", c.File))
	}
	if _, err := os.Stat(filepath.Join(c.Data, app.URLFile)); c.NATS == "" && err == nil {
		if server, err := app.ServeData(c.Data, flags.Quiet); err == nil {
			defer server.Close()
		} else if !errors.Is(err, app.ErrDataInUse) {
			return err
		}
	}
	store, err := c.Open(ctx)
	if err != nil {
		return err
	}
	defer store.Conn().Close()

	// Only a whole backup gets the name.
	file, err := os.CreateTemp(filepath.Dir(c.File), filepath.Base(c.File)+".partial-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	bar := ui.NewProgress(term)
	contents, err := store.Backup(ctx, file, bar.Show)
	bar.Close()
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), c.File); err != nil {
		return err
	}
	return c.Print(term, contents, func(out io.Writer) {
		fmt.Fprintf(out, "Wrote %s: %s.\n", c.File, describeBackup(contents))
	})
}

func describeBackup(c streams.Contents) string {
	return fmt.Sprintf("%s, %s, %s and %s, as of %s",
		ui.Counted(c.Packs, "pack"), ui.Counted(int(c.Events), "event"), ui.Counted(c.Unfinished, "unfinished run"),
		ui.Counted(int(c.Letters), "dead letter"), ui.Clock(c.Taken))
}

// Restore is `sluice restore`.
type Restore struct {
	File     string `arg:"" help:"A file that 'backup' wrote."`
	Replicas int    `env:"SLUICE_REPLICAS" placeholder:"N" help:"Copies of each stream (default: 3 on a cluster, else 1)."`
	flags.Operator
}

func (*Restore) Help() string {
	return `It restores to a NATS server that has no Sluice streams, or to a new data folder for 'sluice up'.
Start no role until it is done.

Examples:

  sluice restore sluice.zip --data .sluice
  sluice restore sluice.zip --nats nats://nats.internal:4222`
}

func (c *Restore) Run(ctx context.Context, term *ui.Terminal) error {
	archive, err := zip.OpenReader(c.File)
	if err != nil {
		return fmt.Errorf("read the backup: %w", err)
	}
	defer archive.Close()
	if c.NATS == "" {
		server, err := app.ServeData(c.Data, flags.Quiet)
		if errors.Is(err, app.ErrDataInUse) {
			return fmt.Errorf("%w %s: stop Sluice, and restore to a new folder", app.ErrDataInUse, c.Data)
		} else if err != nil {
			return err
		}
		defer server.Close()
	}
	nc, err := c.Connect()
	if err != nil {
		return err
	}
	defer nc.Close()
	bar := ui.NewProgress(term)
	contents, err := streams.Restore(ctx, nc, &archive.Reader, c.Replicas, bar.Show, flags.Quiet)
	bar.Close()
	if err != nil {
		return err
	}
	return c.Print(term, contents, func(out io.Writer) { fmt.Fprintf(out, "Restored %s.\n", describeBackup(contents)) })
}
