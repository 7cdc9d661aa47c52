package server

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
)

func TestEmbeddedServerFlushesEveryWriteAndWantsItsPassword(t *testing.T) {
	server := must(
		StartEmbedded(
			EmbeddedConfig{
				Dir:      t.TempDir(),
				Listen:   "127.0.0.1:0",
				Password: "right",
				Log:      slog.New(slog.DiscardHandler),
			},
		),
	)
	defer server.Close()
	if !server.server.Load().JetStreamConfig().SyncAlways {
		t.Error("it flushes lazily")
	}
	_, err := Connect(strings.Replace(server.URL(), "right", "planted", 1), "test", slog.New(slog.DiscardHandler))
	if !errors.Is(err, nats.ErrAuthorization) || strings.Contains(err.Error(), "planted") {
		t.Errorf("got %v", err)
	}
}

func TestAStreamThatIsBeingMadeIsNoCauseForARestart(t *testing.T) {
	dir := t.TempDir()
	embedded := must(StartEmbedded(EmbeddedConfig{Dir: dir, Listen: "127.0.0.1:0", Log: slog.New(slog.DiscardHandler)}))
	defer embedded.Close()
	embedded.stop() // the test does the checking
	srv := embedded.server.Load()

	// The server makes a stream's folder before it lists the stream.
	if err := os.MkdirAll(filepath.Join(dir, "jetstream", "$G", "streams", "NEW"), 0o700); err != nil {
		t.Fatal(err)
	}
	if health, fault := srv.Healthz(nil).Error, faultOf(srv); health == "" || fault != "" {
		t.Errorf("the server says %q, and the fault is %q", health, fault)
	}
	if err := srv.DisableJetStream(); err != nil { // as it does when it runs out of room
		t.Fatal(err)
	}
	if faultOf(srv) == "" {
		t.Error("a server without JetStream has no fault")
	}
}

func TestServersThatCannotServeAreRefused(t *testing.T) {
	for _, c := range []struct {
		version string
		payload int64
		want    string
	}{{"2.12.4", 1 << 20, "too old"}, {"1.99.0", 1 << 20, "too old"}, {"2.15.3", 1 << 19, "max_payload"}, {"2.14.0-RC.1", 1 << 20, "<nil>"}, {"3.0.0", 8 << 20, "<nil>"}} {
		if got := fmt.Sprint(checkServer(c.version, c.payload)); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
