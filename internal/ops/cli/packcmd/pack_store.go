package packcmd

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aymanbagabas/go-udiff"

	"github.com/sluice/sluice/internal/ops/cli/flags"
	"github.com/sluice/sluice/internal/ops/cli/ui"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/pack/yamldoc"
	"github.com/sluice/sluice/packs"
)

type packApplyCommand struct {
	packPaths
	flags.Connection
	flags.StoreLayout
}

func (*packApplyCommand) Help() string {
	return `Nothing is installed unless every pack is right. Other installed packs stay.

Examples:

  sluice pack apply packs --nats nats://nats.internal:4222
  CRM_URL=https://staging.example.com sluice pack apply packs/crm.yaml`
}

func (c *packApplyCommand) Run(ctx context.Context, term *ui.Terminal) error {
	loaded, err := c.load(term)
	if err != nil {
		return err
	}
	store, err := c.Create(ctx, c.StoreLayout)
	if err != nil {
		return err
	}
	defer store.Conn().Close()
	all := make([]*pack.Pack, len(loaded))
	for i, p := range loaded {
		all[i] = p.Pack
	}
	if err := store.Packs().Put(ctx, all); err != nil {
		return err
	}
	for _, p := range loaded {
		fmt.Fprintf(term.Out, "applied %s from %s\n", p.Namespace, p.path)
	}
	return nil
}

type packDiffCommand struct {
	packPaths
	flags.Connection
}

func (*packDiffCommand) Help() string {
	return `Packs are compared with what they extend and their vars resolved. The exit status is 1 if they differ.

Examples:

  sluice pack diff packs --nats nats://nats.internal:4222`
}

func (c *packDiffCommand) Run(ctx context.Context, term *ui.Terminal) error {
	loaded, err := c.load(term)
	if err != nil {
		return err
	}
	installed, err := installedPacks(ctx, c.Connection)
	if err != nil {
		return err
	}
	differs := false
	for _, p := range loaded {
		var before string
		if old, ok := installed[p.Namespace]; ok {
			if before, err = resolvedYAML(old); err != nil {
				return err
			}
		}
		after, err := resolvedYAML(p.Pack)
		if err != nil {
			return err
		}
		differs = differs || before != after
		fmt.Fprint(term.Out, udiff.Unified("installed "+p.Namespace, p.path, before, after))
	}
	if differs {
		return ui.ErrReported
	}
	fmt.Fprintln(term.Out, "no changes")
	return nil
}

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
	for _, namespace := range slices.Sorted(maps.Keys(installed)) {
		p, webhooks := installed[namespace], "-"
		if p.AcceptsWebhooks() {
			webhooks = "/hooks/" + namespace
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%d\n", namespace, cmp.Or(p.Extends, "-"), webhooks, len(p.Routes), len(p.Flows))
	}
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
	p, ok := installed[c.Name]
	if !ok {
		return fmt.Errorf("no pack is installed for namespace %q%s", c.Name, yamldoc.Suggest(c.Name, maps.Keys(installed)))
	}
	text, err := resolvedYAML(p)
	fmt.Fprint(term.Out, text)
	return err
}

type packRemoveCommand struct {
	Namespace string `arg:"" help:"The pack's namespace. Its webhooks then get 404, and its unfinished work becomes unrouted."`
	flags.Connection
}

func (c *packRemoveCommand) Run(ctx context.Context, term *ui.Terminal) error {
	store, err := c.Open(ctx)
	if err != nil {
		return err
	}
	defer store.Conn().Close()
	if err := store.Packs().Remove(ctx, c.Namespace); err != nil {
		return err
	}
	fmt.Fprintln(term.Out, "removed", c.Namespace)
	return nil
}

func installedPacks(ctx context.Context, c flags.Connection) (map[string]*pack.Pack, error) {
	store, err := c.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer store.Conn().Close()
	all, err := store.Packs().List(ctx)
	installed := map[string]*pack.Pack{}
	for _, p := range all {
		installed[p.Namespace] = p
	}
	return installed, err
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
