package install

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/leak"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/streams"
)

func TestMain(m *testing.M) { leak.Check(m) }

// A rig is a folder of packs and a store.
type rig struct {
	*testing.T
	server *streams.Embedded
	store  *streams.Store
	cfg    FolderConfig
	folder *Folder
	log    strings.Builder
}

var quiet = slog.New(slog.DiscardHandler)

func newRig(t *testing.T) *rig {
	r := &rig{T: t}
	server, err := streams.StartEmbedded(
		streams.EmbeddedConfig{Dir: t.TempDir(), Listen: "127.0.0.1:0", Password: "test", Log: quiet},
	)
	r.must(err)
	t.Cleanup(server.Close)
	r.server = server
	r.connect()
	r.cfg = FolderConfig{
		Dir:    t.TempDir(),
		Ledger: filepath.Join(t.TempDir(), "namespaces"),
		Log:    slog.New(slog.NewTextHandler(&r.log, nil)),
		Backlog: func(context.Context) (map[string]map[string]int, error) {
			return map[string]map[string]int{"crm": {"a": 7}}, nil
		},
	}
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) connect() {
	nc, err := r.server.Connect("test", quiet)
	r.must(err)
	r.Cleanup(nc.Close)
	r.store, err = streams.Create(r.Context(), nc, streams.Layout{}, quiet)
	r.must(err)
}

func (r *rig) write(yaml string) {
	r.must(os.WriteFile(filepath.Join(r.cfg.Dir, "crm.yaml"), []byte("namespace: crm\nwebhook: false\n"+yaml), 0o600))
}

func (r *rig) start() {
	r.Helper()
	folder, err := OpenFolder(r.cfg)
	r.must(err)
	r.folder = folder
	r.must(r.folder.Poll(r.Context(), r.store.Packs()))
}

// settle polls until a change has held still.
func (r *rig) settle() FolderState {
	r.Helper()
	r.must(r.folder.Poll(r.Context(), r.store.Packs()))
	r.must(r.folder.Poll(r.Context(), r.store.Packs()))
	return r.folder.State()
}

func (r *rig) installed() *pack.Pack {
	r.Helper()
	installed, err := Read(r.Context(), r.store.Packs())
	r.must(err)
	if installed["crm"].Pack == nil {
		r.Fatal("the pack is not installed")
	}
	return installed["crm"].Pack
}

func TestAPackOutlastsItsFileAndItsFolder(t *testing.T) {
	r := newRig(t)
	r.write("")
	r.start()

	r.must(os.Remove(filepath.Join(r.cfg.Dir, "crm.yaml")))
	for range 2 { // while it runs, and at a start
		if state := r.settle(); state.Refused != nil || !slices.Equal(state.Missing, []string{"crm"}) {
			t.Errorf("in an empty folder: %+v", state)
		}
		r.start()
	}
	r.must(os.Remove(r.cfg.Dir))
	for range 2 {
		if state := r.settle(); state.Refused == nil {
			t.Errorf("with no folder: %+v", state)
		}
		r.start()
	}
	r.installed()

	r.must(os.Mkdir(r.cfg.Dir, 0o700))
	r.write("status: 202")
	if state := r.settle(); state.Refused != nil || state.Missing != nil || r.installed().Status != 202 {
		t.Errorf("once it is back: %+v", state)
	}
}

func TestAFirstStartNeedsItsFolderAndEveryStartRightPacks(t *testing.T) {
	r := newRig(t)
	elsewhere := r.cfg
	elsewhere.Dir += "-mistyped"
	if _, err := OpenFolder(elsewhere); err == nil {
		t.Error("it started with no folder and no packs")
	}
	r.write("")
	r.start()
	r.write("rotues: []")
	if state := r.settle(); state.Refused == nil || !strings.Contains(state.Refused.Error(), "crm.yaml:3") {
		t.Errorf("got %+v", state)
	}
	if _, err := OpenFolder(r.cfg); err == nil {
		t.Error("it started on a mistake")
	}
}

func TestAnEditThatTheStoreMissedIsAppliedLaterAndTold(t *testing.T) {
	r := newRig(t)
	r.write(routed(`{match: x, flow: a}`, "a"))
	r.start()
	r.write(routed(`{match: x, flow: renamed}`, "renamed"))
	r.store.Conn().Close()
	r.must(r.folder.Poll(t.Context(), r.store.Packs())) // it only sees the change
	if r.folder.Poll(t.Context(), r.store.Packs()) == nil {
		t.Error("an edit without NATS passed for a success")
	}
	r.connect()
	r.settle()
	if r.installed().Routes[0].Flow != "renamed" ||
		!strings.Contains(r.log.String(), "crm.a has 7 waiting: they go on in the flow renamed") {
		t.Errorf("the routes are %+v, and the log has %s", r.installed().Routes, &r.log)
	}
}

func TestAStartThatLacksAVarKeepsTheInstalledPack(t *testing.T) {
	r := newRig(t)
	r.write("vars: {CRM_URL: local}")
	t.Setenv("CRM_URL", "production")
	r.start()
	t.Setenv("CRM_URL", "")
	r.start()
	if r.folder.State().Refused == nil || r.installed().Vars["CRM_URL"] != "production" {
		t.Errorf("got %+v with %v", r.folder.State(), r.installed().Vars)
	}
}

func TestOnlyAVarThatWasGivenIsGuarded(t *testing.T) {
	next := parse(t, "vars: {CRM_URL: local}")
	encode := func(yaml, given string) string {
		t.Setenv("CRM_URL", given)
		data, err := parse(t, yaml).Encode()
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	for name, c := range map[string]struct {
		stored  string
		refused bool
	}{
		"given":                        {encode("vars: {CRM_URL: local}", "production"), true},
		"given its default":            {encode("vars: {CRM_URL: local}", "local"), false},
		"the file's default changes":   {encode("vars: {CRM_URL: older}", ""), false},
		"a new var":                    {encode("", ""), false},
		"a new pack":                   {"", false},
		"by 0.1.0, with another value": {`{"version":1,"namespace":"crm","vars":{"CRM_URL":"production"}}`, true},
		"by 0.1.0, with the default":   {`{"version":1,"namespace":"crm","vars":{"CRM_URL":"local"}}`, false},
		"by a later release":           {`{"version":9,"novel":[],"vars":{"CRM_URL":"production"}}`, true},
	} {
		err := Installed{"crm": {encoded: []byte(c.stored)}}.CheckVars([]*pack.Pack{next})
		if (err != nil) != c.refused || err != nil && strings.Contains(err.Error(), "production") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
