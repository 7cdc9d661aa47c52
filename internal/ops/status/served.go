package status

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/flow/flowrpc"
	"github.com/sluice/sluice/internal/pack"
)

// flowSubjects returns the subject on which each of the packs' flows is served.
func flowSubjects(packs []*pack.Pack) (subjects []string) {
	for _, p := range packs {
		for name := range p.Flows {
			subjects = append(subjects, flowrpc.Flow{Namespace: p.Namespace, Name: name}.Subject())
		}
	}
	return subjects
}

// unserved returns, sorted, the subjects on which nobody listens. It has the
// server trace where a message would go, without delivering one. So it works for
// external flows too, and runs none.
func unserved(ctx context.Context, nc *nats.Conn, subjects []string) ([]string, error) {
	inbox := nc.NewInbox()
	traces, err := nc.SubscribeSync(inbox + ".>")
	if err != nil {
		return nil, err
	}
	defer func() { _ = traces.Unsubscribe() }() // it fails only if the connection is closed
	awaited := map[string]string{}              // by where its trace will come
	for _, subject := range subjects {
		traceTo := inbox + "." + subject
		awaited[traceTo] = subject
		header := nats.Header{"Nats-Trace-Dest": {traceTo}, "Nats-Trace-Only": {"true"}}
		if err := nc.PublishMsg(&nats.Msg{Subject: subject, Header: header}); err != nil {
			return nil, err
		}
	}
	var found []string
	for len(awaited) > 0 {
		m, err := traces.NextMsgWithContext(ctx)
		if err != nil {
			return nil, fmt.Errorf("trace %s: %w", slices.Min(slices.Collect(maps.Values(awaited))), err)
		}
		// On a cluster, each server on the way sends a trace. The first is from ours.
		subject, first := awaited[m.Subject]
		delete(awaited, m.Subject)
		if first && !gjson.GetBytes(m.Data, `events.#(type=="eg")`).Exists() { // an egress
			found = append(found, subject)
		}
	}
	slices.Sort(found)
	return found, nil
}
