package packcmd

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/ops/cli/ui"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/packs"
)

//go:embed init.tmpl
var starters embed.FS

// customVendor asks for a pack that extends nothing.
const customVendor = "custom"

// Init is `sluice init`.
type Init struct {
	Vendor    string `arg:"" help:"A name from 'sluice pack list --catalog', or 'custom' for any other sender."`
	Namespace string `help:"The pack's namespace. Defaults to the vendor's name."`
	Packs     string `env:"SLUICE_PACKS" default:"${packs}" placeholder:"DIR" help:"The folder to write to (default: ${default})."`
}

func (*Init) Help() string {
	return "The catalog: " + strings.Join(packs.Names(), ", ") + `.

Examples:

  sluice init ` + packs.Names()[0] + `
  sluice init custom --namespace crm`
}

// A starter is what the templates in init.tmpl see.
type starter struct {
	Vendor, Namespace, Path string
	// Notes is the catalog pack's opening comment.
	Notes string
	// Secret signs events. Secrets has it, and those of handshakes.
	Secret  string
	Secrets []string
	// Dir is the folder of packs, unless that is the default.
	Dir                           string
	SignsURL, PublicKey, HasReads bool
}

func (c *Init) Run(term *ui.Terminal) error {
	s, err := c.starter()
	if err != nil {
		return err
	}
	templates := template.Must(template.ParseFS(starters, "init.tmpl"))
	if err := os.MkdirAll(c.Packs, 0o750); err != nil {
		return err
	}
	kind := "catalog"
	if c.Vendor == customVendor {
		kind = "custom"
	}
	err = writeStarter(s.Path, templates.Lookup(kind), s)
	if err == nil && c.Vendor == customVendor {
		err = writeStarter(filepath.Join(c.Packs, s.Namespace+".test.yaml"), templates.Lookup("cases"), s)
	}
	if err != nil {
		return err
	}
	return templates.ExecuteTemplate(term.Out, "next", s)
}

func (c *Init) starter() (starter, error) {
	s := starter{Vendor: c.Vendor, Namespace: cmp.Or(c.Namespace, c.Vendor), Notes: string(catalogNotes(c.Vendor))}
	if _, ok := packs.Source(c.Vendor); !ok && c.Vendor != customVendor {
		return s, fmt.Errorf("%w\nFor any other sender: sluice init custom --namespace NAME", notInCatalog(c.Vendor))
	}
	if !pack.ValidNamespace(s.Namespace) {
		return s, fmt.Errorf("the namespace %q must be up to 64 lower-case letters, digits, - and _", s.Namespace)
	}
	s.Path = filepath.Join(c.Packs, s.Namespace+".yaml")
	if c.Packs != app.DefaultPacks {
		s.Dir = c.Packs
	}
	if c.Vendor == customVendor {
		s.Secret = "WEBHOOK_SECRET_" + strings.ToUpper(strings.ReplaceAll(s.Namespace, "-", "_"))
		s.Secrets = []string{s.Secret}
		return s, nil
	}
	p, err := pack.Parse(c.Vendor, []byte("extends: "+c.Vendor))
	if err != nil {
		return s, err
	}
	scheme := p.Signature.Schemes()[0]
	s.Secret, s.Secrets = scheme.Secret[0], p.SigningSecretNames()
	s.HasReads = len(p.Reads) > 0
	s.SignsURL = strings.Contains(scheme.Signed, "{!url}")
	s.PublicKey = scheme.Algorithm.UsesPublicKey()
	return s, nil
}

// writeStarter never writes over a file.
func writeStarter(path string, text *template.Template, s starter) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644) //nolint:gosec // a pack holds no secret
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s is already there; choose another --namespace", path)
	} else if err != nil {
		return err
	}
	return errors.Join(text.Execute(file, s), file.Close())
}
