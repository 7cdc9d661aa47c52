package flow

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/pack/formula"
	"github.com/sluice/sluice/pipeline"
)

// A NATS server closes the connection over a subject that is too long, and
// refuses to store long headers.
const (
	maxSubject = 1024
	maxHeader  = 4096
)

// A Publisher sends the messages of publish steps. It must be safe for concurrent use.
type Publisher interface {
	// Publish returns once m is acknowledged. Its errors mean what they do for
	// a [pipeline.FlowInvoker].
	Publish(ctx context.Context, m *Message) (Receipt, error)
}

// A Message is what a publish step sends.
type Message struct {
	Subject string
	// ID is the same on every attempt, so that a stream can drop repeats.
	ID      string
	Headers map[string]string
	Body    []byte
	// Stored says that a stream must acknowledge the message, and not just the server.
	Stored bool
}

// A Receipt says where a message was stored. It is zero for one that was not.
type Receipt struct {
	Stream   string
	Sequence int64
}

// A messageTemplate is a compiled [pack.PublishStep].
type messageTemplate struct {
	subject *formula.Text
	headers map[string]*formula.Text
	body    *formula.Document
}

func (c compiler) publish(spec *pack.PublishStep) (_ action, err error) {
	t := messageTemplate{headers: map[string]*formula.Text{}}
	t.subject, err = formula.CompileText(spec.Subject, c.names...)
	if err != nil {
		return nil, err
	}
	t.body, err = formula.CompileJSON(spec.JSON, c.names...)
	if err != nil {
		return nil, err
	}
	for name, src := range spec.Headers {
		t.headers[name], err = formula.CompileText(src, c.names...)
		if err != nil {
			return nil, err
		}
	}
	return func(ctx context.Context, r *run, key string) (formula.Value, error) {
		m, err := t.render(r)
		if err != nil {
			return formula.Value{}, pipeline.GiveUp(err)
		}
		m.ID, m.Stored = r.inv.IdempotencyKey(key), spec.Stream == nil || *spec.Stream
		receipt, err := c.deps.Publisher.Publish(ctx, m)
		if err != nil || !m.Stored {
			return formula.Value{}, err
		}
		return formula.Map(formula.Vars{
			"stream": formula.String(receipt.Stream), "sequence": formula.Int(receipt.Sequence),
		}), nil
	}, nil
}

func (t messageTemplate) render(scope formula.Scope) (_ *Message, err error) {
	m := &Message{Headers: make(map[string]string, len(t.headers))}
	m.Subject, err = renderSubject(t.subject, scope)
	if err != nil {
		return nil, fmt.Errorf("subject: %w", err)
	}
	for name, text := range t.headers {
		value, err := text.Render(scope)
		if err != nil {
			return nil, fmt.Errorf("header %s: %w", name, err)
		}
		if len(value) > maxHeader || strings.ContainsFunc(value, unicode.IsControl) {
			return nil, fmt.Errorf("header %s: holds a control character or is longer than %d bytes", name, maxHeader)
		}
		m.Headers[name] = value
	}
	m.Body, err = t.body.Append(nil, scope)
	return m, err
}

func renderSubject(text *formula.Text, scope formula.Scope) (string, error) {
	var subject []byte
	for _, part := range text.Parts() {
		subject = append(subject, part.Literal...)
		if part.Formula == nil {
			continue
		}
		v, err := part.Formula.Eval(scope)
		if err != nil {
			return "", err
		}
		subject, err = appendTokens(subject, v)
		if err != nil {
			return "", fmt.Errorf("%v %w", part.Formula, err)
		}
	}
	if len(subject) > maxSubject {
		return "", errLongSubject
	}
	return string(subject), nil
}

var (
	errLongSubject = fmt.Errorf("is longer than %d bytes", maxSubject)
	errEmptyToken  = errors.New("is empty, which no part of a subject can be")
)

// appendTokens appends a value as one token, or a list as one for each item.
// Percent-encoding keeps dots, wildcards and spaces in data from meaning anything.
func appendTokens(subject []byte, v formula.Value) ([]byte, error) {
	if v.Kind() != formula.KindList {
		v = formula.List(v)
	}
	start := len(subject)
	for item := range v.Items() {
		token := item.String()
		switch {
		case item.IsNull():
			return nil, formula.ErrNull
		case token == "":
			return nil, errEmptyToken
		case len(subject)+len(token) > maxSubject:
			return nil, errLongSubject
		case len(subject) > start:
			subject = append(subject, '.')
		}
		for _, b := range []byte(token) {
			alphanumeric := b <= unicode.MaxASCII && (unicode.IsLetter(rune(b)) || unicode.IsDigit(rune(b)))
			if alphanumeric || b == '-' || b == '_' {
				subject = append(subject, b)
			} else {
				subject = fmt.Appendf(subject, "%%%02X", b)
			}
		}
	}
	if len(subject) == start {
		return nil, errEmptyToken
	}
	return subject, nil
}
