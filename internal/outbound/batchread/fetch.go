package batchread

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/outbound/batch"
	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/internal/pack/formula"
	"github.com/sluice/sluice/pipeline"
)

const (
	// patience is how long a reader may wait for quota.
	patience = 30 * time.Second

	lingerPerID, longestLinger = 4 * time.Millisecond, 200 * time.Millisecond
)

// A batchKey is what the ids of one call must have in common.
type batchKey struct{ objectKind, account string }

// A question asks for one object.
type question struct {
	id      string
	payload []byte
}

type answer struct {
	record json.RawMessage
	// merged says that the record is of another object, which took this one in.
	merged bool
	err    error
}

func (r *read) newBatcher() *batch.Batcher[batchKey, question, answer] {
	return batch.New(batch.Config[batchKey, question, answer]{
		MaxItems:  r.BatchSize(),
		Admit:     r.admit,
		Linger:    lingerPerID,
		MaxLinger: longestLinger,
		ID:        func(q question) string { return q.id },
		Harmless:  true,
	})
}

// admit waits for the quota of one call, and returns what makes it.
func (r *read) admit(ctx context.Context, key batchKey, waited time.Duration) (batch.Flush[question, answer], error) {
	permit, err := r.endpoint.Admit(ctx, key.account, patience-waited)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, questions []question) ([]answer, error) {
		reply, err := permit.Send(ctx, callout.Call{Account: key.account, Scope: r.scope(key, questions)})
		_, refused := errors.AsType[*pipeline.GiveUpError](err)
		switch {
		case errors.Is(err, callout.ErrAbsent):
			return nil, &batch.SpoiledError{Culprit: batch.Unknown, Err: pipeline.ErrRecordAbsent}
		case refused:
			return nil, &batch.SpoiledError{Culprit: batch.Unknown, Err: err}
		case err != nil:
			return nil, err
		}
		return r.join(questions, reply)
	}, nil
}

func (r *read) scope(key batchKey, questions []question) formula.Scope {
	ids := make([]formula.Value, len(questions))
	for i, q := range questions {
		ids[i] = formula.String(q.id)
	}
	vars := formula.Vars{"ids": formula.List(ids...), "objectKind": formula.String(key.objectKind)}
	if r.BatchSize() == 1 {
		vars["id"], vars["payload"] = ids[0], formula.JSON(questions[0].payload)
	}
	if key.account != "" {
		vars["account"] = formula.String(key.account)
	}
	return vars
}
