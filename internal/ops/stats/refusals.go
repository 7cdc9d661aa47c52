package stats

import (
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/intake/webhook"
	"github.com/sluice/sluice/internal/ops/health"
	"github.com/sluice/sluice/pipeline"
)

// refusals remembers how each namespace's webhooks have been refused, and how
// often since it last accepted one. It is bounded, since its namespaces are
// those of packs and its reasons are few. The zero value is ready.
type refusals struct {
	mu         sync.Mutex
	namespaces map[string]*answers
}

type answers struct {
	accepted time.Time
	byReason map[string]*health.Refusal
}

func (r *refusals) note(report *webhook.Report) {
	// Anyone can ask for a namespace that is not there, or for an unsigned handshake.
	handshake := report.Err == nil && report.Receipt.Events == 0 && report.Receipt.Secret == ""
	if report.Namespace == "" || handshake {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	a := r.of(report.Namespace)
	if report.Err == nil {
		a.accepted = report.Began
		for _, refusal := range a.byReason {
			refusal.InARow = 0
		}
		return
	}
	refusal := a.byReason[report.Reason]
	if refusal == nil {
		refusal = &health.Refusal{Namespace: strings.Clone(report.Namespace), Reason: report.Reason}
		a.byReason[report.Reason] = refusal
	}
	refusal.Status, refusal.Last, refusal.Error = report.Status, time.Now(), pipeline.Brief(report.Err.Error())
	refusal.InARow++
}

func (r *refusals) of(namespace string) *answers {
	if r.namespaces == nil {
		r.namespaces = map[string]*answers{}
	}
	a := r.namespaces[namespace]
	if a == nil {
		a = &answers{byReason: map[string]*health.Refusal{}}
		r.namespaces[strings.Clone(namespace)] = a
	}
	return a
}

// Answers returns how webhooks have lately been answered.
func (s *Stats) Answers() health.Webhooks {
	s.refusals.mu.Lock()
	defer s.refusals.mu.Unlock()
	webhooks := health.Webhooks{Accepted: map[string]time.Time{}}
	for namespace, a := range s.refusals.namespaces {
		if !a.accepted.IsZero() {
			webhooks.Accepted[namespace] = a.accepted
		}
		for _, refusal := range a.byReason {
			webhooks.Refusals = append(webhooks.Refusals, *refusal)
		}
	}
	return webhooks
}
