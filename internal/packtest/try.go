package packtest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/intake"
	"github.com/sluice/sluice/internal/intake/mapping"
	"github.com/sluice/sluice/internal/intake/signature"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/routecache"
)

// A Trial is what a request would do. It holds no secret.
type Trial struct {
	// Verified speaks of the signature alone.
	Verified bool `json:"verified"`
	// Reason says why the request is refused, if it is.
	Reason string `json:"reason"`
	// Events are the items that a rule mapped, routed or not.
	Events []Event `json:"events"`
	// Unmapped are the others.
	Unmapped []Event `json:"unmapped,omitempty"`

	// Secret names the one that verified the request.
	Secret string `json:"-"`
	// SignedText is what a signature that does not match should have signed.
	SignedText string `json:"-"`
	// Answer is set for a handshake.
	Answer *signature.Answer `json:"-"`
}

// An Event is a mapped item, and where it would go.
type Event struct {
	EventKind  string `json:"eventKind"`
	ObjectKind string `json:"objectKind"`
	SourceID   string `json:"sourceId"`
	// Flow is empty if no route takes the event.
	Flow     string   `json:"flow"`
	Also     []string `json:"also,omitempty"`
	Account  string   `json:"account,omitempty"`
	EventID  string   `json:"eventId,omitempty"`
	Deletion bool     `json:"deletion,omitempty"`
	// Fault says why the event would be dead at once.
	Fault string `json:"fault,omitempty"`
}

// Try says what p would do with req at now. With nil secrets it maps the body
// without verifying it.
func Try(
	ctx context.Context, p *pack.Pack, req mapping.Request, secrets signature.Secrets, now time.Time,
) (Trial, error) {
	trial := Trial{Events: []Event{}}
	if secrets != nil {
		if !p.AcceptsWebhooks() {
			return trial, fmt.Errorf("pack %s takes no webhooks; --skip-signature maps a body as a producer's",
				p.Namespace)
		}
		if err := trial.verify(p, req, secrets, now); err != nil || !trial.Verified || trial.Answer != nil {
			return trial, err
		}
	}
	in, err := newIntake(unsigned(p), nil)
	if err != nil {
		return trial, err
	}
	routes, err := routecache.Of(ctx, p)
	if err != nil {
		return trial, err
	}
	webhook := &intake.Webhook{Namespace: p.Namespace, Request: req, ReceivedAt: now}
	if _, err := in.ingest().Accept(ctx, webhook); err != nil {
		trial.Reason = err.Error()
	}
	for i := range in.events {
		if e := &in.events[i]; e.Unmapped || e.Fault != "" {
			trial.Unmapped = append(trial.Unmapped, route(routes, e))
		} else {
			trial.Events = append(trial.Events, route(routes, e))
		}
	}
	return trial, nil
}

func (t *Trial) verify(p *pack.Pack, req mapping.Request, secrets signature.Secrets, now time.Time) error {
	handshakes, err := signature.NewHandshakes(p, secrets)
	if err != nil {
		return err
	}
	verifier, err := signature.NewSignatureVerifier(p.Namespace, p.Signature, secrets)
	if err != nil {
		return err
	}
	answer, isHandshake, refused := handshakes.Answer(req, now)
	switch {
	case !isHandshake:
		t.Secret, refused = verifier.Verify(req, now)
	case refused == nil:
		t.Answer = &answer
	}
	t.Verified = refused == nil
	if !t.Verified {
		t.Reason = refused.Error()
	}
	refusal, ok := errors.AsType[*signature.Refusal](refused)
	if ok && refusal.Reason == signature.Mismatch && req.Method == http.MethodPost {
		t.SignedText = verifier.SignedText(req, now)
		// A request may carry a secret of its own, as a token in its URL or body.
		for _, name := range p.SigningSecretNames() {
			if value, err := secrets.Secret(name); err == nil {
				t.SignedText = strings.ReplaceAll(t.SignedText, value, "<secret>")
			}
		}
	}
	return nil
}

// unsigned returns a copy of p that maps every request, and verifies none.
func unsigned(p *pack.Pack) *pack.Pack {
	open := *p
	open.Signature, open.Webhook, open.Handshakes = &pack.Signature{None: true}, nil, nil
	return &open
}

// A loneIntake is one pack's real intake, in front of an inbox in memory.
type loneIntake struct {
	compiled *intake.Intake
	events   []pipeline.QueueEnvelope
}

func newIntake(p *pack.Pack, secrets signature.Secrets) (*loneIntake, error) {
	compiled, err := intake.NewIntake(p, secrets)
	return &loneIntake{compiled: compiled}, err
}

func (in *loneIntake) ingest() *intake.Ingest { return &intake.Ingest{Intakes: in, Inbox: in} }

func (in *loneIntake) Intake(string) (*intake.Intake, error) { return in.compiled, nil }

func (in *loneIntake) Refresh(context.Context) error { return nil }

func (in *loneIntake) Append(_ context.Context, events []pipeline.QueueEnvelope) error {
	for _, e := range events {
		e.Payload = slices.Clone(e.Payload)
		in.events = append(in.events, e)
	}
	return nil
}

// route finds the flows that p's routes give to e.
func route(routes pipeline.RouteResolver, e *pipeline.QueueEnvelope) Event {
	routed := Event{
		EventKind: e.EventKind, ObjectKind: e.ObjectKind, SourceID: e.SourceID,
		Account: e.Account, EventID: e.EventID, Deletion: e.Deletion, Fault: e.Fault,
	}
	if routed.Fault != "" {
		return routed
	}
	if flows, err := pipeline.FlowsFor(routes, e); err == nil {
		routed.Flow, routed.Also = flows[0], flows[1:]
	} else if !errors.Is(err, pipeline.ErrRouteNotDeclared) {
		routed.Fault = err.Error()
	}
	return routed
}
