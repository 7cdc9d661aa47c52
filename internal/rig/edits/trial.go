// Package edits checks that no edit of a pack ends accepted work, or repeats a
// finished, named step.
//
// A [Trial] sends events to a running Sluice while it edits their pack at
// random and lets their flows fail. Then it mends all, and replays what the
// manual tells an operator to. It uses only webhooks and the `sluice` commands.
package edits

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/concur"
)

const (
	sendersOfEachKind = 3
	maxVersions       = 12
	meanSendPause     = 150 * time.Millisecond
	// Sluice takes up to two seconds to notice an edit, so it sees some of them
	// alone and some together.
	minEditPause, maxEditPause = 300 * time.Millisecond, 1800 * time.Millisecond
	retryAfter                 = 100 * time.Millisecond
	// The work has ended when there is no backlog, and no call for quietFor.
	quietFor = 500 * time.Millisecond
)

// A Sluice is the deployment on trial. What fails is tried again.
type Sluice interface {
	// Post offers a webhook once, and returns nil if it was accepted.
	Post(ctx context.Context, namespace string, body []byte) error
	// Command runs `sluice` with args, and returns its standard output.
	Command(ctx context.Context, args ...string) (string, error)
}

// A Trial is one seeded run. Call Play, Mend and Judge in turn, and then Close.
type Trial struct {
	sluice      Sluice
	seed        uint64
	random      *rand.Rand
	log         io.Writer
	file        string
	pack        *pack
	destination *destination
	server      *httptest.Server
}

// Start installs the pack. Its file goes into dir, and the story into log.
func Start(ctx context.Context, sluice Sluice, seed uint64, dir string, log io.Writer) (*Trial, error) {
	d := &destination{history: history{acknowledged: map[object]int{}}}
	t := &Trial{
		sluice: sluice, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), log: log,
		file: filepath.Join(dir, Namespace+".yaml"), pack: newPack(), destination: d, server: httptest.NewServer(d),
	}
	if err := t.install(ctx); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close stops the destination.
func (t *Trial) Close() { t.server.Close() }

// Play sends events, and makes the edits in a shuffled order, round after round,
// until stop closes. Then it restores the pack and ends the outages.
func (t *Trial) Play(ctx context.Context, edits []Edit, stop <-chan struct{}) error {
	group, ctx := errgroup.WithContext(ctx)
	for sender := range sendersOfEachKind * len(kinds) {
		group.Go(func() error { return t.send(ctx, sender, stop) })
	}
	group.Go(func() error {
		if err := t.keepEditing(ctx, edits, stop); err != nil {
			return err
		}
		defer t.destination.setOutages(nil)
		return t.edit(ctx, Restore)
	})
	return group.Wait()
}

func (t *Trial) keepEditing(ctx context.Context, edits []Edit, stop <-chan struct{}) error {
	for {
		for _, i := range t.random.Perm(len(edits)) {
			t.drawOutages()
			if !pause(ctx, stop, minEditPause+time.Duration(t.random.Int64N(int64(maxEditPause-minEditPause)))) {
				return ctx.Err()
			}
			if err := t.edit(ctx, edits[i]); err != nil {
				return err
			}
		}
	}
}

func (t *Trial) drawOutages() {
	statuses := []int{http.StatusOK, http.StatusOK, http.StatusInternalServerError, http.StatusServiceUnavailable}
	outages := map[string]int{}
	for _, kind := range kinds {
		for _, duty := range duties[kind] {
			outages[duty] = statuses[t.random.IntN(len(statuses))]
		}
	}
	t.destination.setOutages(outages)
}

func (t *Trial) edit(ctx context.Context, e Edit) error {
	t.pack.edit(e, t.random)
	defer t.logf("%s: %v", e, t.pack.routes)
	if t.pack.removed {
		return t.remove(ctx)
	}
	return t.install(ctx)
}

func (t *Trial) install(ctx context.Context) error {
	if err := os.WriteFile(t.file, t.pack.yaml(t.server.URL), 0o600); err != nil {
		return err
	}
	_, err := t.command(ctx, "pack", "apply", t.file)
	return err
}

// remove goes by the list of packs, since a removal may be stored and yet fail.
func (t *Trial) remove(ctx context.Context) error {
	return persist(ctx, func() error {
		installed, err := t.sluice.Command(ctx, "pack", "list")
		if err == nil && slices.Contains(strings.Fields(installed), Namespace) {
			_, err = t.sluice.Command(ctx, "pack", "remove", Namespace)
		}
		return err
	})
}

// send takes one object after another through its versions. Each event waits
// for the one before it, so an object's order of arrival is known.
func (t *Trial) send(ctx context.Context, sender int, stop <-chan struct{}) error {
	random, kind := rand.New(rand.NewPCG(t.seed, uint64(1+sender))), kinds[sender%len(kinds)]
	for n := 0; ; n++ {
		o, versions := object{kind, fmt.Sprint(kind, "-", sender, "-", n)}, 1+random.IntN(maxVersions)
		for version := 1; version <= versions; version++ {
			if !pause(ctx, stop, time.Duration(random.ExpFloat64()*float64(meanSendPause))) {
				return ctx.Err()
			}
			body := fmt.Appendf(nil, `{"kind":%q,"object":%q,"version":%d}`, kind, o.id, version)
			if err := persist(ctx, func() error { return t.sluice.Post(ctx, Namespace, body) }); err != nil {
				return fmt.Errorf("send %s: %w", body, err)
			}
			t.destination.noteAcknowledged(o, version)
		}
	}
}

// Mend replays unrouted events, and sends work that lost its flow to the flow's
// new name, until nothing is missing. If ctx ends first, Judge tells what is.
func (t *Trial) Mend(ctx context.Context) error {
	for {
		if err := t.awaitQuiet(ctx); err != nil {
			return err
		}
		if !slices.ContainsFunc(t.Judge(NoCrashes{}).Breaches, func(b Breach) bool { return b.Rule == Lost }) {
			return nil
		}
		replay, err := t.nextReplay(ctx)
		if err != nil {
			return err
		}
		t.destination.noteReplay()
		out, err := t.command(ctx, replay...)
		if err != nil {
			return err
		}
		t.logf("sluice %s: %s", strings.Join(replay, " "), strings.TrimSpace(out))
	}
}

// nextReplay forces its replays, since every event is wanted, however old. It
// leaves alone the letters that no edit should have made.
func (t *Trial) nextReplay(ctx context.Context) ([]string, error) {
	letters, err := t.command(ctx, "dlq", "list", Namespace, "--json")
	if err != nil {
		return nil, err
	}
	if lost := gjson.Get(letters, `causes.#(reason=="lost-its-flow").flow`).Str; lost != "" {
		return []string{
			"dlq", "replay", Namespace, "--reason", "lost-its-flow", "--flow", lost,
			"--to", t.pack.nameOf(dutyOf(lost)), "--force",
		}, nil
	}
	return []string{"replay", Namespace, "--unrouted", "--force"}, nil
}

func (t *Trial) awaitQuiet(ctx context.Context) error {
	for calls := -1; ; {
		status, err := t.command(ctx, "status", Namespace, "--json")
		if err != nil {
			return err
		}
		backlog, now := gjson.Get(status, "namespaces.0.backlog"), len(t.destination.snapshot().calls)
		switch {
		case !backlog.Exists() || backlog.Int() > 0:
			calls = -1
		case now == calls:
			return nil
		default:
			calls = now
		}
		if !concur.Sleep(ctx, quietFor) {
			return fmt.Errorf("the backlog of %s is %s: %w", Namespace, backlog, ctx.Err())
		}
	}
}

// Judge checks all that has happened so far.
func (t *Trial) Judge(crashes Crashes) Verdict { return t.destination.snapshot().judge(crashes) }

func (t *Trial) command(ctx context.Context, args ...string) (out string, err error) {
	err = persist(ctx, func() error {
		out, err = t.sluice.Command(ctx, args...)
		return err
	})
	if err != nil {
		return "", fmt.Errorf("sluice %s: %w", strings.Join(args, " "), err)
	}
	return out, nil
}

func (t *Trial) logf(format string, args ...any) {
	fmt.Fprintf(t.log, "%s  %s\n", time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

// persist tries until it succeeds. If ctx ends first, it returns the first error,
// since the last may say only that.
func persist(ctx context.Context, try func() error) error {
	first := try()
	for err := first; err != nil; err = try() {
		if !concur.Sleep(ctx, retryAfter) {
			return errors.Join(first, ctx.Err())
		}
	}
	return nil
}

// pause waits for d, and reports false if it was told to stop first.
func pause(ctx context.Context, stop <-chan struct{}, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-stop:
	case <-ctx.Done():
	}
	return false
}
