package signature

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/intake/mapping"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/pack/formula"
)

// An Answer is the reply that a handshake asks for.
type Answer struct {
	Status      int
	ContentType string
	Body        []byte
}

// Handshakes answers the requests by which a vendor tests an endpoint. It is
// safe for concurrent use.
type Handshakes struct{ all []handshake }

type handshake struct {
	pack.Handshake
	verifier *SignatureVerifier
	when     *formula.Formula
	json     *formula.Document
	text     *formula.Text
}

// NewHandshakes compiles the handshakes of a pack that accepts webhooks.
func NewHandshakes(p *pack.Pack, secrets Secrets) (*Handshakes, error) {
	hs := &Handshakes{}
	for _, name := range slices.Sorted(maps.Keys(p.Handshakes)) {
		h, err := newHandshake(p, p.Handshakes[name], secrets)
		if err != nil {
			return nil, fmt.Errorf("handshake %s: %w", name, err)
		}
		hs.all = append(hs.all, h)
	}
	return hs, nil
}

func newHandshake(p *pack.Pack, declared pack.Handshake, secrets Secrets) (h handshake, err error) {
	h.Handshake = declared
	h.verifier, err = NewSignatureVerifier(p.Namespace, cmp.Or(h.Signature, p.Signature), secrets)
	if err != nil {
		return h, err
	}
	h.when, err = formula.Compile(cmp.Or(h.When, "true"), pack.ItemNames()...)
	if err != nil {
		return h, err
	}
	if h.JSON != nil {
		h.json, err = formula.CompileJSON(h.JSON, h.AnswerNames()...)
	} else {
		h.text, err = formula.CompileText(h.Text, h.AnswerNames()...)
	}
	return h, err
}

// Answer reports whether req is a handshake. If it is, it is verified before it
// is answered, and the error is as for [SignatureVerifier.Verify].
func (hs *Handshakes) Answer(req mapping.Request, now time.Time) (answer Answer, ok bool, err error) {
	if len(hs.all) == 0 {
		return Answer{}, false, nil
	}
	view := &mapping.View{Request: req}
	for i := range hs.all {
		h := &hs.all[i]
		if req.Method != cmp.Or(h.Method, http.MethodPost) {
			continue
		}
		// A request on which the condition fails is no handshake, and is judged as an event.
		if holds, _ := h.when.Bool(view); holds {
			answer, err = h.answer(view, now)
			return answer, true, err
		}
	}
	return Answer{}, false, nil
}

func (h *handshake) answer(view *mapping.View, now time.Time) (Answer, error) {
	scope := answering{View: view}
	if len(h.verifier.schemes) > 0 {
		s, signer, err := h.verifier.verify(view, now)
		if err != nil {
			return Answer{}, err
		}
		if sign, ok := signer.key.(sharedKey); ok && !h.Sign.IsZero() {
			scope.signature = encode(s.Encoding, sign(message{[]byte(view.Text(h.Sign))}))
		}
	}
	answer := Answer{Status: cmp.Or(h.Status, http.StatusOK), ContentType: "application/json"}
	var err error
	if h.json != nil {
		answer.Body, err = h.json.Append(nil, scope)
	} else {
		var text string
		text, err = h.text.Render(scope)
		answer.ContentType, answer.Body = "text/plain; charset=utf-8", []byte(text)
	}
	if err != nil {
		return Answer{}, refuse(MissingField, "the handshake cannot be answered: %v", err)
	}
	return answer, nil
}

// answering is the scope of an answer's formulas.
type answering struct {
	*mapping.View
	signature string
}

func (a answering) Lookup(name string) formula.Value {
	if name == "signature" {
		return formula.String(a.signature)
	}
	return a.View.Lookup(name)
}
