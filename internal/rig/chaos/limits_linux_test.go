package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/intake/webhook"
	"github.com/sluice/sluice/internal/rig/fleet"
)

const memoryCap, refusalTime = 400 << 20, 10 * time.Second

const limitsPack = `
namespace: limits
signature: {algorithm: token, secret: TOKEN, from: "header:X-Token"}
envelope:
  eventKind: .kind
  account: $.account
  items: ".items[]"
  rules: [{match: "*", objectKind: thing, sourceId: .id}]
routes: [{match: "*", flow: call}]
flows: {call: {steps: [{http: {method: GET, url: "%s/{!event.eventKind}"}}]}}
`

// A capped is `sluice up` in a process whose memory is watched.
type capped struct {
	*fleet.Process
	rig   *rig
	packs string
}

// startCapped fails the test if the process ever takes more than memoryCap.
// Its flow gets a reply without end, or a bomb.
func startCapped(t *testing.T) (context.Context, *capped) {
	t.Helper()
	ctx, f := newFleet(t)
	zipped := bomb(t)
	destination := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := io.Reader(spaces{})
		if r.URL.Path == "/zipped" {
			w.Header().Set("Content-Encoding", "gzip")
			body = bytes.NewReader(zipped)
		}
		_, _ = io.Copy(w, body) // until Sluice hangs up
	}))
	t.Cleanup(destination.Close)
	c := &capped{rig: &rig{fleet: f}, packs: t.TempDir()}
	must(t, os.WriteFile(filepath.Join(c.packs, "limits.yaml"), fmt.Appendf(nil, limitsPack, destination.URL), 0o600))
	var err error
	c.Process, err = f.Start(ctx, fleet.Command{
		Program: "sluice", Args: []string{"up", "--packs", c.packs},
		// The soft limit keeps garbage from being counted.
		Env: []string{"TOKEN=right", fmt.Sprint("GOMEMLIMIT=", memoryCap/2)},
	})
	must(t, err)
	t.Cleanup(func() {
		usage, err := c.Usage()
		c.Kill()
		if err != nil || usage.PeakMemory > memoryCap {
			t.Errorf("it took more than %d MiB, or died: %v", memoryCap>>20, err)
		}
		t.Logf("it took %d MiB", usage.PeakMemory>>20)
	})
	url, err := os.ReadFile(filepath.Join(c.Data, "nats.url"))
	must(t, err)
	must(t, c.rig.connect(strings.TrimSpace(string(url))))
	t.Cleanup(c.rig.js.Conn().Close)
	return ctx, c
}

type spaces struct{}

func (spaces) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte(" "), len(p))), nil }

// bomb returns a few MiB of gzip that unzip to ten times memoryCap.
func bomb(t *testing.T) []byte {
	t.Helper()
	var member bytes.Buffer
	zipper := gzip.NewWriter(&member)
	_, err := io.CopyN(zipper, spaces{}, 1<<20)
	must(t, err)
	must(t, zipper.Close())
	return bytes.Repeat(member.Bytes(), 10*memoryCap>>20)
}

// post returns the answer's status and text, or why there is none.
func (c *capped) post(ctx context.Context, token, encoding string, body io.Reader) string {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.Webhooks+"/hooks/limits", body)
	if err != nil {
		return err.Error()
	}
	request.Header, request.Close = http.Header{"X-Token": {token}, "Content-Encoding": {encoding}}, true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // the caller sees what is missing
	return fmt.Sprint(response.StatusCode, " ", string(text))
}

// filled returns a body of about the largest size.
func filled(head, unit, tail string) *strings.Reader {
	return strings.NewReader(head + strings.Repeat(unit, (webhook.MaxBody-len(head+tail))/len(unit)) + tail)
}

func TestInputPastEachLimitIsRefusedInBoundedTimeAndMemory(t *testing.T) {
	t.Parallel()
	ctx, c := startCapped(t)
	for _, limit := range []struct {
		name, encoding string
		body           io.Reader
		want           string
	}{
		{"body size", "", spaces{}, "413 too large: a body may have 25 MiB"},
		{"unzipped size", "gzip", bytes.NewReader(bomb(t)), "413 too large: a body may have 25 MiB"},
		{
			"items", "", filled("[", "1,", "1]"),
			"400 unreadable body: the body holds more than the limit of 10000 events",
		},
		{
			"nesting", "", filled("", "[", ""),
			"400 unreadable body: the body nests deeper than the limit of 200 levels",
		},
	} {
		within(t, refusalTime, limit.name, func() {
			if got := c.post(ctx, "right", limit.encoding, limit.body); !strings.HasPrefix(got, limit.want) {
				t.Errorf("%s: got %q", limit.name, got)
			}
		})
	}

	const items = 100 // that all select one overlong id
	letters := 0
	for _, limit := range []struct {
		name    string
		body    io.Reader
		letters int
		want    string
	}{
		{
			"id length", filled(`{"items":[`+strings.Repeat(`{"id":1},`, items-1)+`{"id":1}],"account":"`, "9", `"}`),
			items, "limit of 1024 bytes",
		},
		{"reply size", strings.NewReader(`{"kind":"plain","id":1}`), 1, "16 MiB"},
		{"unzipped reply size", strings.NewReader(`{"kind":"zipped","id":1}`), 1, "16 MiB"},
	} {
		within(t, refusalTime, limit.name, func() {
			if got := c.post(ctx, "right", "", limit.body); got != "200 " {
				t.Fatalf("%s: got %q", limit.name, got)
			}
			letters += limit.letters
			must(t, await(ctx, limit.name+" ends in dead letters", func() bool {
				return c.rig.messagesIn(ctx, t, "SLUICE_DLQ") == letters
			}))
		})
		dlq, err := c.rig.js.Stream(ctx, "SLUICE_DLQ")
		must(t, err)
		letter, err := dlq.GetLastMsgForSubject(ctx, "sluice.dlq.limits")
		must(t, err)
		if !bytes.Contains(letter.Data, []byte(limit.want)) {
			t.Errorf("%s: the letter is %.500s", limit.name, letter.Data)
		}
	}

	aliases := "namespace: aliases\nx-0: &a0 [1, 1]\n"
	for n := range 30 {
		aliases += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d]\n", n+1, n)
	}
	within(t, refusalTime, "pack size", func() {
		huge := filepath.Join(c.packs, "huge.yaml")
		must(t, os.WriteFile(huge, nil, 0o600))
		must(t, os.Truncate(huge, 4*memoryCap)) // which takes no room on the disk
		must(t, os.WriteFile(filepath.Join(c.packs, "aliases.yaml"), []byte(aliases), 0o600))
		must(t, await(ctx, "both packs are refused", func() bool {
			return strings.Contains(c.Log(), "larger than the limit") && strings.Contains(c.Log(), "aliases expanded")
		}))
	})
}

func TestManyLargeUnsignedBodiesFitInMemoryAndKeepNoGoodRequestOut(t *testing.T) {
	t.Parallel()
	ctx, c := startCapped(t)
	const crowd = 2 * memoryCap / webhook.MaxBody
	large := filled(`["`, "x", `"]`)
	// No body ends before all have begun, so that they are in the server together.
	var strangers errgroup.Group
	arrived, finish := make(chan struct{}, crowd), make(chan struct{})
	for range crowd {
		strangers.Go(func() error {
			body := io.MultiReader(io.NewSectionReader(large, 0, large.Size()), barrier{arrived, finish})
			if got := c.post(ctx, "wrong", "", body); got != "401 " {
				return fmt.Errorf("a stranger got %q", got)
			}
			return nil
		})
	}
	for range crowd {
		select {
		case <-arrived:
		case <-ctx.Done():
			t.Fatal(strangers.Wait())
		}
	}
	good := func() {
		if got := c.post(ctx, "right", "", strings.NewReader(`{"id":1}`)); got != "200 " {
			t.Errorf("a good request got %q", got)
		}
	}
	within(t, refusalTime, "a good request while they arrive", good)
	close(finish)
	within(t, refusalTime, "a good request while they are judged", good)
	must(t, strangers.Wait())
}

// A barrier is an empty reader that says when it is reached, and ends when it is told to.
type barrier struct {
	reached chan<- struct{}
	end     <-chan struct{}
}

func (b barrier) Read([]byte) (int, error) {
	b.reached <- struct{}{}
	<-b.end
	return 0, io.EOF
}
