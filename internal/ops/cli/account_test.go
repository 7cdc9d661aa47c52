package cli_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/ops/cli"
	"github.com/sluice/sluice/internal/outbound/accounts"
	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/streams"
	"github.com/sluice/sluice/testenv"
)

func TestAccountCommands(t *testing.T) {
	server := testenv.NATS(t)
	store, err := streams.Create(t.Context(), server.Connect(t), streams.Layout{}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	p, err := pack.Parse("crm.yaml", []byte(`
namespace: crm
webhook: false
credentials:
  Shop: {per: account, bearer: TOKEN}
  mail: {per: account, baseUrl: "https://mail.test", bearer: TOKEN}
  ours: {baseUrl: "https://ours.test"}
`))
	if err != nil {
		t.Fatal(err)
	}
	if err := store.Packs().Put(t.Context(), []*pack.Pack{p}); err != nil {
		t.Fatal(err)
	}
	t.Setenv(accounts.KeySecret, strings.Repeat("k", 32))

	run := func(args, in string, wantCode int, want string) {
		t.Helper()
		var out strings.Builder
		code := cli.Run(t.Context(), "sluice", strings.Fields("account "+args+" --nats "+server.URL()),
			&cli.Terminal{In: strings.NewReader(in), Out: &out, Err: &out})
		if code != wantCode || !strings.Contains(out.String(), want) || strings.Contains(out.String(), "planted") {
			t.Errorf("account %s ended with %d and said %q; want %d and %q", args, code, out.String(), wantCode, want)
		}
	}
	const add = "add crm acme --credential shop --base-url https://acme.test"
	run("list", "", 0, "No accounts")
	run("add erp acme", "", 1, `no pack has the namespace "erp"`)
	run("add crm acme", "", 1, "--credential: Shop, mail")
	run("add crm acme --credential ours", "", 1, "per: account")
	run("add crm acme --credential shop", "", 1, "needs --base-url")
	run("add crm acme --credential shop --base-url acme.test", "", 1, "want an address")
	run(add, "", 1, "TOKEN is missing")
	run(add, "planted\n", 1, "line 1")
	run(add, "\ufeff# acme\r\n\r\nTOKEN=\"planted==\"\r\n", 0, "Added")

	stored := accounts.New(store.AccountsBucket(), accounts.Key{Secrets: secret.Source{}})
	if got, err := stored.Account(
		t.Context(),
		callout.Holder{Credential: "crm/shop", Account: "acme"},
	); err != nil ||
		got.Secrets["TOKEN"] != "planted==" {
		t.Errorf("stored %+v, %v", got, err)
	}
	run("list crm", "", 0, "https://acme.test")
	run("list cr --json", "", 0, "[]")
	run("remove crm acme --credential mail", "", 1, "no such account")
	run("remove crm acme", "", 0, "Removed")
	run("list", "", 0, "No accounts")
}
