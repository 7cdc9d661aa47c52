package app

import (
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/streams"
)

func TestARemovalThatFailsIsMadeLater(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	quiet := slog.New(slog.DiscardHandler)
	server, err := streams.StartEmbedded(streams.EmbeddedConfig{Dir: t.TempDir(), Listen: "127.0.0.1:0", Password: "test", Log: quiet})
	must(err)
	t.Cleanup(server.Close)
	open := func() *streams.Store {
		nc, err := server.Connect("test", quiet)
		must(err)
		t.Cleanup(nc.Close)
		store, err := streams.Create(t.Context(), nc, streams.Layout{}, quiet)
		must(err)
		return store
	}
	p, err := pack.Parse("crm.yaml", []byte("{namespace: crm, webhook: false}"))
	must(err)
	folder, lost := &packFolder{ledger: filepath.Join(t.TempDir(), "namespaces"), log: quiet, packs: []*pack.Pack{p}}, open()
	must(folder.apply(t.Context(), lost))

	folder.packs = nil
	if lost.Conn().Close(); folder.apply(t.Context(), lost) == nil {
		t.Error("a removal without NATS passed for a success")
	}
	store := open()
	must(folder.apply(t.Context(), store))
	if left, err := store.Packs().List(t.Context()); err != nil || len(left) > 0 {
		t.Errorf("%d packs are left, %v", len(left), err)
	}
}
