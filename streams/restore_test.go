package streams

import (
	"archive/zip"
	"bytes"
	"path/filepath"
	"testing"
)

func TestAStoreWithNothingInItIsRestoredAndOpens(t *testing.T) {
	s, meter := newStore(t, Layout{}), func(string, int, int) {}
	var backup bytes.Buffer
	must(s.Backup(t.Context(), &backup, meter))

	server := must(
		StartEmbedded(
			EmbeddedConfig{Dir: filepath.Join(t.TempDir(), "new"), Listen: "127.0.0.1:0", Password: "test", Log: s.log},
		),
	)
	defer server.Close()
	nc := must(server.Connect("test", s.log))
	defer nc.Close()
	must(
		Restore(
			t.Context(),
			nc,
			must(zip.NewReader(bytes.NewReader(backup.Bytes()), int64(backup.Len()))),
			0,
			meter,
			s.log,
		),
	)
	if pauses, err := must(Open(t.Context(), nc, s.log)).Pauses().List(t.Context()); err != nil || len(pauses) != 0 {
		t.Errorf("pauses: %v, %v", pauses, err)
	}
}
