package testenv

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/pipeline"
)

// Options says what a test's Sluice runs.
type Options struct {
	// Config's folders and addresses default to temporary ones, and its Logger
	// to the test's output.
	sluice.Config
	// Pack is a pack's YAML, for a test that has no Config.Packs folder.
	Pack string
	// SecretValues are secrets by name, for a test that has no Config.Secrets folder.
	SecretValues map[string]string
}

// A Sluice is `sluice up` inside the test's process.
type Sluice struct {
	*sluice.Server
	// Config is what it runs with, temporary folders included.
	Config sluice.Config

	given sluice.Config // whose folders are the caller's, and never written to
}

// Start starts a Sluice on an embedded NATS server, unless options names another.
func Start(t testing.TB, options Options) *Sluice {
	t.Helper()
	const anyPort = "127.0.0.1:0"
	cfg := options.Config
	for _, folder := range []*string{&cfg.Packs, &cfg.Data, &cfg.Secrets} {
		*folder = cmp.Or(*folder, t.TempDir())
	}
	for _, address := range []*string{&cfg.Listen, &cfg.Admin, &cfg.NATSListen} {
		*address = cmp.Or(*address, anyPort)
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	s := &Sluice{Config: cfg, given: options.Config}
	if options.Pack != "" {
		s.WritePack(t, options.Pack)
	}
	for name, value := range options.SecretValues {
		s.WriteSecret(t, name, value)
	}
	s.Restart(t)
	t.Cleanup(func() { s.Close() })
	return s
}

// Restart stops Sluice if it runs, and starts it on the same data. Its ports may
// change, so connect again. No [Sender] may be posting meanwhile.
func (s *Sluice) Restart(t testing.TB) {
	t.Helper()
	if s.Server != nil {
		s.Close()
	}
	server, err := sluice.Start(t.Context(), s.Config)
	if err != nil {
		t.Fatal(err)
	}
	s.Server = server
}

// WritePack replaces the pack that [Options.Pack] gave. Sluice takes it up within two seconds.
func (s *Sluice) WritePack(t testing.TB, yaml string) {
	t.Helper()
	if s.given.Packs != "" {
		t.Fatalf("a pack would be written into %s: give Options.Pack or Config.Packs, not both", s.given.Packs)
	}
	writeFile(t, filepath.Join(s.Config.Packs, "pack.yaml"), yaml)
}

// WriteSecret sets or rotates a secret. It fails the test if an environment
// variable, which may hold a real one, would be used in its place.
func (s *Sluice) WriteSecret(t testing.TB, name, value string) {
	t.Helper()
	if s.given.Secrets != "" {
		t.Fatalf("secret %s would be written into %s: give Options.SecretValues or Config.Secrets, not both",
			name, s.given.Secrets)
	}
	if exported := os.Getenv(name); exported != "" && exported != value {
		t.Fatalf("the environment variable %s would override the test's secret: unset it", name)
	}
	writeFile(t, filepath.Join(s.Config.Secrets, name), value)
}

// writeFile replaces a file in one step, since Sluice may be reading it.
func writeFile(t testing.TB, path, content string) {
	t.Helper()
	draft := path + ".draft"
	if err := errors.Join(os.WriteFile(draft, []byte(content), 0o600), os.Rename(draft, path)); err != nil {
		t.Fatal(err)
	}
}

// Connect returns a new connection to Sluice's NATS server.
func (s *Sluice) Connect(t testing.TB) *nats.Conn {
	t.Helper()
	return connect(t, s.NATSURL())
}

// JetStream is like Connect, for producers.
func (s *Sluice) JetStream(t testing.TB) jetstream.JetStream {
	t.Helper()
	js, err := jetstream.New(s.Connect(t))
	if err != nil {
		t.Fatal(err)
	}
	return js
}

// Control makes a request of sluice.ctl.<operation>, such as "dlq.replay", and
// returns the reply. It fails the test unless that says "ok": true.
func (s *Sluice) Control(t testing.TB, operation, request string) map[string]any {
	t.Helper()
	nc := s.Connect(t)
	defer nc.Close()
	m, err := nc.Request("sluice.ctl."+operation, []byte(request), patience)
	if err != nil {
		t.Fatalf("%s: %v", operation, err)
	}
	var reply map[string]any
	if err := json.Unmarshal(m.Data, &reply); err != nil || reply["ok"] != true {
		t.Fatalf("%s: %s", operation, bytes.TrimSpace(m.Data))
	}
	return reply
}

// AwaitDead waits until there are exactly n dead letters, and returns them,
// oldest first.
func (s *Sluice) AwaitDead(t testing.TB, n int) []*pipeline.DeadLetter {
	t.Helper()
	js := s.JetStream(t)
	defer js.Conn().Close()
	var stream jetstream.Stream
	Eventually(t, fmt.Sprintf("there are %d dead letters", n), func() bool {
		var err error
		stream, err = js.Stream(t.Context(), "SLUICE_DLQ")
		return err == nil && stream.CachedInfo().State.Msgs == uint64(n)
	})
	letters := make([]*pipeline.DeadLetter, n)
	next := uint64(1)
	for i := range letters {
		m, err := stream.GetMsg(t.Context(), next, jetstream.WithGetMsgSubject(">"))
		if err == nil {
			next = m.Sequence + 1
			m.Data, err = wholeBody(t, js, m)
		}
		if err == nil {
			letters[i], err = pipeline.DecodeDeadLetter(m.Data)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return letters
}

// wholeBody follows a large message to the object store.
func wholeBody(t testing.TB, js jetstream.JetStream, m *jetstream.RawStreamMsg) ([]byte, error) {
	var pointer struct{ Bucket, Object string }
	if err := json.Unmarshal(m.Data, &pointer); err != nil || pointer.Bucket == "" {
		return m.Data, err
	}
	bucket, err := js.ObjectStore(t.Context(), pointer.Bucket)
	if err != nil {
		return nil, err
	}
	return bucket.GetBytes(t.Context(), pointer.Object)
}
