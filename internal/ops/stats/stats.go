// Package stats counts what one process does, and feeds those who tail it.
// The control service and the metrics read the same counts.
package stats

import (
	"cmp"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/intake/webhook"
	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
)

// Other stands for the namespaces, accounts and event kinds that came after a counter was full.
const Other = "(other)"

const maxKeys = 20_000

// A WebhookKey is a way in which requests were answered.
type WebhookKey struct {
	// Namespace is empty if no pack has it.
	Namespace string `json:"namespace"`
	Status    int    `json:"status"`
	// Reason is empty for accepted requests, and Secret names what signed them.
	Reason string `json:"reason,omitempty"`
	Secret string `json:"secret,omitempty"`
}

func (k WebhookKey) owned() WebhookKey  { k.Namespace = strings.Clone(k.Namespace); return k }
func (k WebhookKey) folded() WebhookKey { return k }

// A NamespaceKey is a namespace.
type NamespaceKey string

func (k NamespaceKey) owned() NamespaceKey { return NamespaceKey(strings.Clone(string(k))) }
func (NamespaceKey) folded() NamespaceKey  { return Other }

// A TryKey is a way in which tries ended.
type TryKey struct {
	Namespace string           `json:"namespace"`
	Flow      string           `json:"flow,omitempty"`
	Account   string           `json:"account,omitempty"`
	Outcome   pipeline.Outcome `json:"outcome"`
}

func (k TryKey) owned() TryKey {
	k.Namespace, k.Account = strings.Clone(k.Namespace), strings.Clone(k.Account)
	return k
}

func (k TryKey) folded() TryKey {
	if k.Flow == "" { // a producer may name any namespace, but only a pack has flows
		k.Namespace = Other
	}
	if k.Account != "" {
		k.Account = Other
	}
	return k
}

// A CallKey is a way in which outbound calls ended.
type CallKey struct {
	Namespace     string       `json:"namespace"`
	Credential    string       `json:"credential,omitempty"`
	EndpointClass string       `json:"endpointClass,omitempty"`
	Cost          int          `json:"cost"`
	Verdict       pack.Verdict `json:"verdict"`
}

func (k CallKey) owned() CallKey  { return k }
func (k CallKey) folded() CallKey { return k }

// A Snapshot is a process's counts at one moment, in no order.
type Snapshot struct {
	// Webhooks counts requests, and Accepted the events in them and in producers' messages.
	Webhooks []Row[WebhookKey]   `json:"webhooks"`
	Accepted []Row[NamespaceKey] `json:"accepted"`
	// Repeats counts those of the accepted events that were dropped.
	Repeats []Row[NamespaceKey] `json:"repeats"`
	// Tries counts events, so a coalesced run counts for each of its own.
	Tries []Row[TryKey]  `json:"tries"`
	Calls []Row[CallKey] `json:"calls"`
}

// Append adds another process's rows to s.
func (s *Snapshot) Append(other Snapshot) {
	s.Webhooks = append(s.Webhooks, other.Webhooks...)
	s.Accepted = append(s.Accepted, other.Accepted...)
	s.Repeats = append(s.Repeats, other.Repeats...)
	s.Tries = append(s.Tries, other.Tries...)
	s.Calls = append(s.Calls, other.Calls...)
}

// Stats is one process's counts and feed. It is safe for concurrent use.
type Stats struct {
	feed
	refusals refusals
	webhooks *counter[WebhookKey]
	accepted *counter[NamespaceKey]
	repeats  *counter[NamespaceKey]
	tries    *counter[TryKey]
	calls    *counter[CallKey]
}

// New returns Stats with nothing counted.
func New() *Stats {
	return &Stats{
		webhooks: newCounter[WebhookKey](maxKeys),
		accepted: newCounter[NamespaceKey](maxKeys),
		repeats:  newCounter[NamespaceKey](maxKeys),
		tries:    newCounter[TryKey](maxKeys),
		calls:    newCounter[CallKey](maxKeys),
	}
}

// Webhook counts a request.
func (s *Stats) Webhook(r webhook.Report) {
	s.refusals.note(&r)
	s.webhooks.add(WebhookKey{r.Namespace, r.Status, r.Reason, r.Receipt.Secret}, 1, r.Began)
	if r.Err == nil {
		s.accepted.add(NamespaceKey(r.Namespace), r.Receipt.Events, r.Began)
	} else if s.watched() {
		s.offer(Entry{At: r.Began, Namespace: r.Namespace, Outcome: Refused}, r.Err)
	}
}

// Mapped counts the events of a producer's message.
func (s *Stats) Mapped(namespace string, events int) {
	s.accepted.add(NamespaceKey(namespace), events, time.Now())
}

// Dropped counts a repeat. It decodes the envelope only if somebody watches.
func (s *Stats) Dropped(namespace string, envelope []byte) {
	now := time.Now()
	s.repeats.add(NamespaceKey(namespace), 1, now)
	if s.watched() {
		e, err := pipeline.DecodeQueueEnvelope(envelope)
		s.offer(Entry{
			At: now, Namespace: namespace, Account: e.Account, Outcome: Repeat,
			ID: e.ID, EventKind: e.EventKind, ObjectKind: e.ObjectKind, SourceID: e.SourceID,
		}, err)
	}
}

// Try counts a try.
func (s *Stats) Try(r *pipeline.Report) {
	k := TryKey{Namespace: r.Namespace, Flow: r.Flow, Outcome: r.Outcome}
	if len(r.Events) > 0 {
		k.Account = r.Events[0].Account
	}
	s.tries.add(k, cmp.Or(len(r.Events), 1), r.Ended)
	for i := range r.Events {
		e := &r.Events[i]
		if s.watched() {
			s.offer(Entry{
				At: r.Ended, Namespace: r.Namespace, Account: e.Account, Flow: r.Flow,
				ID: e.ID, EventKind: e.EventKind, ObjectKind: e.ObjectKind, SourceID: e.SourceID,
				Outcome: r.Outcome, Attempt: r.Attempt, Millis: r.Ended.Sub(r.Began).Milliseconds(),
			}, r.Err)
		}
	}
}

// Call counts an outbound call.
func (s *Stats) Call(o callout.Observation) {
	s.calls.add(CallKey{o.Namespace, o.Credential, o.EndpointClass, o.Cost, o.Verdict}, 1, time.Now())
}

// Snapshot returns the counts.
func (s *Stats) Snapshot(now time.Time) Snapshot {
	return Snapshot{
		s.webhooks.rows(now), s.accepted.rows(now), s.repeats.rows(now),
		s.tries.rows(now), s.calls.rows(now),
	}
}
