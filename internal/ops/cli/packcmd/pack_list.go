package packcmd

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/ops/cli/flags"
	"github.com/sluice/sluice/internal/ops/cli/ui"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/pack/install"
	"github.com/sluice/sluice/internal/pack/yamldoc"
	"github.com/sluice/sluice/packs"
)

type packListCommand struct {
	Catalog bool `help:"List the built-in packs."`
	flags.Connection
}

func (c *packListCommand) Run(ctx context.Context, term *ui.Terminal) error {
	table := ui.NewTable(term.Out)
	if c.Catalog {
		for _, name := range packs.Names() {
			summary, _, _ := bytes.Cut(catalogNotes(name), []byte("."))
			fmt.Fprintf(table, "%s\t%s\n", name, bytes.TrimPrefix(summary, []byte("# ")))
		}
		return table.Flush()
	}
	installed, err := installedPacks(ctx, c.Connection)
	if err != nil {
		return err
	}
	fmt.Fprintln(table, "NAMESPACE\tEXTENDS\tWEBHOOKS\tROUTES\tFLOWS")
	var unreadable []string
	for _, namespace := range slices.Sorted(maps.Keys(installed)) {
		switch p := installed[namespace].Pack; {
		case p == nil:
			ui.Row(table, namespace, "?", "UNREADABLE", "?", "?")
			unreadable = append(unreadable, installed[namespace].Err.Error())
		case p.AcceptsWebhooks():
			ui.Row(table, namespace, p.Extends, "/hooks/"+namespace, len(p.Routes), len(p.Flows))
		default:
			ui.Row(table, namespace, p.Extends, "", len(p.Routes), len(p.Flows))
		}
	}
	printLines(table, unreadable)
	return table.Flush()
}

type packShowCommand struct {
	Name    string `arg:"" help:"A namespace, or with --catalog a name in the catalog."`
	Catalog bool   `help:"Print a built-in pack."`
	flags.Connection
}

func (c *packShowCommand) Run(ctx context.Context, term *ui.Terminal) error {
	if c.Catalog {
		source, ok := packs.Source(c.Name)
		if !ok {
			return notInCatalog(c.Name)
		}
		_, err := term.Out.Write(source)
		return err
	}
	installed, err := installedPacks(ctx, c.Connection)
	if err != nil {
		return err
	}
	stored, ok := installed[c.Name]
	if !ok {
		hint := yamldoc.Suggest(c.Name, maps.Keys(installed))
		return fmt.Errorf("no pack is installed for namespace %q%s", c.Name, hint)
	}
	if stored.Err != nil {
		return stored.Err
	}
	text, err := resolvedYAML(stored.Pack)
	fmt.Fprint(term.Out, text)
	return err
}

func installedPacks(ctx context.Context, c flags.Connection) (install.Installed, error) {
	store, err := c.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer store.Conn().Close()
	return install.Read(ctx, store.Packs())
}

// resolvedYAML writes a pack as a file that stands alone and loads to the same pack.
func resolvedYAML(p *pack.Pack) (string, error) {
	alone := *p
	alone.Extends, alone.Vars = "", nil
	encoded, err := alone.Encode()
	if err != nil {
		return "", err
	}
	return yamldoc.FromJSON(pack.EscapeVars(encoded))
}

func notInCatalog(name string) error {
	return fmt.Errorf("the catalog has no pack %q%s", name, yamldoc.Suggest(name, slices.Values(packs.Names())))
}

// catalogNotes returns the comment that opens a catalog pack.
func catalogNotes(name string) (notes []byte) {
	source, _ := packs.Source(name)
	for line := range bytes.Lines(source) {
		if line[0] != '#' {
			break
		}
		notes = append(notes, line...)
	}
	return notes
}
