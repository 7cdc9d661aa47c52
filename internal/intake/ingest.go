// Package intake takes vendors' webhooks and producers' messages to QueueEnvelopes.
package intake

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/sluice/sluice/internal/intake/mapping"
	"github.com/sluice/sluice/internal/intake/signature"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
)

// maxMappedBytes bounds a body's events together, since one item may make several.
const maxMappedBytes = 64 << 20

// Why a webhook is refused, besides a [signature.Refusal]. Any other error is
// ours, and the sender should try again.
var (
	ErrUnknownNamespace = errors.New("no pack takes webhooks for this namespace")
	ErrMethod           = errors.New("webhooks are sent by POST")
	ErrUnreadable       = errors.New("unreadable body")
	ErrTooLarge         = errors.New("too large")
)

// An Intake is the part of a pack that verifies and maps input.
type Intake struct {
	namespace string
	status    int
	parser    *mapping.EnvelopeParser
	// These are nil if the pack takes no webhooks.
	verifier   *signature.SignatureVerifier
	handshakes *signature.Handshakes
}

// NewIntake compiles a pack's intake.
func NewIntake(p *pack.Pack, secrets signature.Secrets) (*Intake, error) {
	parser, err := mapping.NewEnvelopeParser(p.Envelope)
	intake := &Intake{namespace: p.Namespace, status: p.AcceptedStatus(), parser: parser}
	if err != nil || !p.AcceptsWebhooks() {
		return intake, err
	}
	if intake.verifier, err = signature.NewSignatureVerifier(p.Namespace, p.Signature, secrets); err != nil {
		return nil, err
	}
	intake.handshakes, err = signature.NewHandshakes(p, secrets)
	return intake, err
}

// Intakes finds the installed packs' intakes.
type Intakes interface {
	// Intake fails with [pipeline.ErrPackMissing] or [pipeline.ErrPackUnreadable].
	Intake(namespace string) (*Intake, error)
	// Refresh makes Intake aware of every pack that was installed before the call.
	Refresh(ctx context.Context) error
}

// Ingest takes webhooks and producers' messages to QueueEnvelopes.
type Ingest struct {
	Intakes Intakes
	Inbox   Inbox
	// Room may be nil, for no bound.
	Room Room
}

// A Webhook is a vendor's request.
type Webhook struct {
	Namespace string
	mapping.Request
	// Compressed is the body as it was sent, if Body is not. Senders differ on
	// which of the two they sign.
	Compressed []byte
	Trace      string
	ReceivedAt time.Time
}

// A Receipt is how a webhook is answered.
type Receipt struct {
	signature.Answer
	// Events is how many were stored, repeats included.
	Events int
	// Secret names the one that the request was signed with.
	Secret string
}

// CheckNamespace returns why every webhook for a namespace would be refused, if
// so, so that its body need not be read.
func (in *Ingest) CheckNamespace(namespace string) error {
	_, err := in.webhookIntake(namespace)
	return err
}

func (in *Ingest) webhookIntake(namespace string) (*Intake, error) {
	intake, err := in.Intakes.Intake(namespace)
	if errors.Is(err, pipeline.ErrPackMissing) || err == nil && intake.verifier == nil {
		return nil, ErrUnknownNamespace
	}
	return intake, err
}

// Accept verifies and maps a webhook. When it returns nil, the events are on disk.
func (in *Ingest) Accept(ctx context.Context, w *Webhook) (Receipt, error) {
	intake, err := in.webhookIntake(w.Namespace)
	if err != nil {
		return Receipt{}, err
	}
	if answer, ok, err := intake.handshakes.Answer(w.Request, w.ReceivedAt); ok || err != nil {
		return Receipt{Answer: answer}, err
	}
	if w.Method != http.MethodPost {
		return Receipt{}, ErrMethod
	}
	secret, err := intake.verify(w)
	if err != nil {
		return Receipt{}, err
	}
	mapped, err := intake.parser.Parse(w.Request)
	if err != nil {
		return Receipt{}, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	for i := range mapped {
		mapped[i].Payload = intake.verifier.Conceal(mapped[i].Payload)
	}
	events, err := intake.envelopes(mapped, w.Trace, w.ReceivedAt, func(int) (id pipeline.Digest) {
		_, _ = rand.Read(id[:]) // it never fails
		return id
	})
	if err == nil && len(events) > 0 {
		err = intake.bindToSignature(w, events)
	}
	if err == nil && len(events) > 0 {
		err = in.store(ctx, events)
	}
	return Receipt{Answer: signature.Answer{Status: intake.status}, Events: len(events), Secret: secret}, err
}

// store takes all of a webhook's events or none.
func (in *Ingest) store(ctx context.Context, events []pipeline.QueueEnvelope) error {
	if in.Room != nil && !in.Room.Admit(ctx, events) {
		return ErrNamespaceFull
	}
	return in.Inbox.Append(ctx, events)
}

func (i *Intake) verify(w *Webhook) (secret string, err error) {
	if secret, err = i.verifier.Verify(w.Request, w.ReceivedAt); err != nil && w.Compressed != nil {
		asSent := w.Request
		asSent.Body = w.Compressed
		if secret, sentErr := i.verifier.Verify(asSent, w.ReceivedAt); sentErr == nil {
			return secret, nil
		}
	}
	return secret, err
}

// bindToSignature gives an event the id of its signature, if that is good for
// one event only. Nothing from the body goes into the id, since a forger
// chooses the body: whatever else is sent with the signature is a repeat.
func (i *Intake) bindToSignature(w *Webhook, events []pipeline.QueueEnvelope) error {
	nonce := i.verifier.Nonce(w.Request, w.ReceivedAt)
	switch {
	case nonce == "":
	case len(events) > 1:
		return fmt.Errorf("%w: it makes %d events, and the signature is good for one", ErrUnreadable, len(events))
	default:
		events[0].ID = pipeline.DigestOf(i.namespace, nonce).String()
	}
	return nil
}

// envelopes wraps mapped events. mint makes the id of one that has none of its own.
func (i *Intake) envelopes(mapped []mapping.Event, trace string, at time.Time, mint func(index int) pipeline.Digest) ([]pipeline.QueueEnvelope, error) {
	events, size := make([]pipeline.QueueEnvelope, len(mapped)), 0
	for n, m := range mapped {
		if size += len(m.Payload); size > maxMappedBytes {
			return nil, fmt.Errorf("%w: the body's events come to more than %d MiB", ErrTooLarge, maxMappedBytes>>20)
		}
		var id pipeline.Digest
		if m.EventID == "" {
			id = mint(n)
		} else {
			id = pipeline.DigestOf(i.namespace, m.Account, m.EventKind, m.EventID)
		}
		events[n] = pipeline.QueueEnvelope{
			ID: id.String(), Namespace: i.namespace, Account: m.Account, EventID: m.EventID, EventKind: m.EventKind,
			ObjectKind: m.ObjectKind, SourceID: m.SourceID, Deletion: m.Deletion, Unmapped: m.Unmapped, Fault: m.Fault,
			ReceivedAt: at, Trace: trace, Payload: m.Payload,
		}
	}
	return events, nil
}

// Remap applies the current rules to a stored event that had no object. It
// returns any other event as it is.
func Remap(intakes Intakes, e pipeline.QueueEnvelope) []pipeline.QueueEnvelope {
	if e.Raw {
		return remapRaw(intakes, e)
	}
	i, err := intakes.Intake(e.Namespace)
	if err != nil || e.EventKind == "" || !e.Unmapped && e.Fault == "" {
		return []pipeline.QueueEnvelope{e}
	}
	var events []pipeline.QueueEnvelope
	for n, m := range i.parser.Remap(e.EventKind, e.Payload) {
		next := e
		next.ObjectKind, next.SourceID, next.Account = m.ObjectKind, m.SourceID, cmp.Or(e.Account, m.Account)
		next.Deletion, next.Unmapped, next.Fault = m.Deletion, m.Unmapped, m.Fault
		if n > 0 {
			next.ID = pipeline.DigestOf(e.ID, m.ObjectKind, m.SourceID).String()
		}
		events = append(events, next)
	}
	if len(events) == 0 {
		return []pipeline.QueueEnvelope{e}
	}
	return events
}
