package batchread

import (
	"errors"

	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/internal/pack/formula"
	"github.com/sluice/sluice/pipeline"
)

// A batch is the distinct ids of one call.
type batch []ask

type ask struct {
	id      string
	waiters []*waiter
}

func (a ask) reply(with answer) {
	for _, w := range a.waiters {
		w.answer <- with
	}
}

func (b batch) fail(err error) {
	for _, a := range b {
		a.reply(answer{err: err})
	}
}

// fetch makes b's call, and answers all its waiters.
func (l *lane) fetch(permit callout.Permit, b batch) {
	reply, err := permit.Send(l.ctx, callout.Call{Account: l.account, Scope: l.scope(b)})
	_, refused := errors.AsType[*pipeline.GiveUpError](err)
	switch {
	case refused && len(b) > 1:
		l.split(b)
	case errors.Is(err, callout.ErrAbsent):
		b.fail(pipeline.ErrRecordAbsent)
	case err != nil:
		b.fail(err)
	default:
		l.read.join(b, reply)
	}
}

// split asks again for each half of a batch that was refused whole, until the
// ids to blame stand alone.
func (l *lane) split(b batch) {
	for _, half := range []batch{b[:len(b)/2], b[len(b)/2:]} {
		if permit, err := l.read.endpoint.Admit(l.ctx, l.account, patience); err != nil {
			half.fail(err)
		} else {
			go l.fetch(permit, half)
		}
	}
}

func (l *lane) scope(b batch) formula.Scope {
	ids := make([]formula.Value, len(b))
	for i, a := range b {
		ids[i] = formula.String(a.id)
	}
	vars := formula.Vars{"ids": formula.List(ids...), "objectKind": formula.String(l.objectKind)}
	if l.read.BatchSize() == 1 {
		// The waiters share one object, so any of their payloads says where it is.
		vars["id"], vars["payload"] = ids[0], formula.JSON(b[0].waiters[0].payload)
	}
	if l.account != "" {
		vars["account"] = formula.String(l.account)
	}
	return vars
}
