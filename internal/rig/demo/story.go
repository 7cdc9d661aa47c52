package main

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/rig/standin"
)

const (
	signingSecret = "demo-signing-secret"
	account       = "demo"

	contacts, edits, editsPerWebhook = 5000, 30_000, 100
)

type demo struct {
	out     io.Writer
	redraws bool
	hookURL string
	crm     *standin.CRM
	mirror  *mirror

	events   int
	versions map[string]int // as the CRM has them
}

// edit changes a contact in the CRM, and returns the event that says so.
func (d *demo) edit(id string) string {
	if d.versions == nil {
		d.versions = map[string]int{}
	}
	d.events++
	d.versions[id] = d.crm.Edit(account, id)
	return fmt.Sprintf(`{"eventId":%d,"type":"contact.changed","objectId":%s}`, d.events, id)
}

func (d *demo) post(ctx context.Context, body, secret string, want int) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, d.hookURL, strings.NewReader(body))
	if err != nil {
		return err
	}
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(body))
	request.Header.Set("X-Signature", hex.EncodeToString(mac.Sum(nil)))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != want {
		return fmt.Errorf("a webhook got %s, not %d", response.Status, want)
	}
	return nil
}

func (d *demo) singleEdits(ctx context.Context) error {
	fmt.Fprintln(d.out, "\n1. The CRM sends a few webhooks.")
	first := d.edit("42")
	for _, webhook := range []struct {
		body, secret string
		status       int
		note         string
	}{
		{first, signingSecret, http.StatusOK, "signed"},
		{first, signingSecret, http.StatusOK, "a repeat"},
		{d.edit("9007199254740993"), signingSecret, http.StatusOK, "signed"},
		{`{"eventId":0,"type":"contact.changed","objectId":7}`, "a guess", http.StatusUnauthorized, "forged"},
	} {
		if err := d.post(ctx, webhook.body, webhook.secret, webhook.status); err != nil {
			return err
		}
		fmt.Fprintf(d.out, "   %d  %-9s %s\n", webhook.status, webhook.note, webhook.body)
	}
	if err := d.await(ctx, func(int) {}); err != nil {
		return err
	}
	fmt.Fprintln(d.out, "   Delivered, each with its record from the CRM's API:")
	d.mirror.mu.Lock()
	defer d.mirror.mu.Unlock()
	for _, request := range d.mirror.first {
		fmt.Fprintln(d.out, "  ", request)
	}
	return nil
}

func (d *demo) bulkEdit(ctx context.Context) error {
	fmt.Fprintf(d.out, "\n2. A bulk edit: %d changes to %d contacts. The CRM allows %d calls in any %v.\n",
		edits, contacts, d.crm.Limit, d.crm.Window)
	began, batch := time.Now(), make([]string, editsPerWebhook)
	for range edits / editsPerWebhook {
		for i := range batch {
			batch[i] = d.edit(strconv.Itoa(1 + rand.IntN(contacts)))
		}
		if err := d.post(ctx, "["+strings.Join(batch, ",")+"]", signingSecret, http.StatusOK); err != nil {
			return err
		}
	}
	if err := d.await(ctx, d.drawBar); err != nil {
		return err
	}

	d.mirror.mu.Lock()
	defer d.mirror.mu.Unlock()
	usage := d.crm.Usage(account)
	fmt.Fprintf(d.out, "\n\n   events        %6d\n   vendor calls  %6d\n   flow runs     %6d\n"+
		"   429s          %6d\n   seconds       %6.1f\n",
		d.mirror.events, usage.Calls, d.mirror.runs, usage.Throttled, time.Since(began).Seconds())
	if !maps.Equal(d.mirror.versions, d.versions) {
		return errors.New("the mirror differs from the CRM")
	}
	fmt.Fprintln(d.out, "   The mirror has every contact at its latest version.")
	return nil
}

func (d *demo) drawBar(mirrored int) {
	const width = 40
	if filled := width * mirrored / d.events; d.redraws || mirrored >= d.events {
		bar := strings.Repeat("#", filled) + strings.Repeat(".", max(width-filled, 0))
		fmt.Fprintf(d.out, "\r   [%s] %d of %d events", bar, mirrored, d.events)
	}
}

// await reports how many events the mirror has had, until that is all.
func (d *demo) await(ctx context.Context, progress func(mirrored int)) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		d.mirror.mu.Lock()
		mirrored := d.mirror.events
		d.mirror.mu.Unlock()
		progress(mirrored)
		if mirrored >= d.events {
			return nil
		}
		if !concur.Sleep(ctx, 50*time.Millisecond) {
			return fmt.Errorf("%d of %d events arrived: %w", mirrored, d.events, ctx.Err())
		}
	}
}

// A mirror is the service that the flow keeps in sync.
type mirror struct {
	mu           sync.Mutex
	versions     map[string]int
	events, runs int
	first        []string // requests, to show
}

func (m *mirror) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var run struct {
		Record standin.Record
		Events int
	}
	body, err := io.ReadAll(r.Body)
	if err != nil || json.Unmarshal(body, &run) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.versions[run.Record.ID] = run.Record.Version
	m.events += run.Events
	m.runs++
	if len(m.first) < 10 {
		m.first = append(m.first, fmt.Sprintf("%s %s %s", r.Method, r.URL.Path, body))
	}
}
