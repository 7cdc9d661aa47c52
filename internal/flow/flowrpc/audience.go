package flowrpc

import (
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"
)

// traceAudience asks NATS who would get a message on subject now, by a trace
// that is delivered to none of them. Each server on the way reports to the
// returned subscription, which the caller must end.
func traceAudience(conn *nats.Conn, subject string) (*nats.Subscription, error) {
	reports, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return nil, err
	}
	header := nats.Header{"Nats-Trace-Dest": {reports.Subject}, "Nats-Trace-Only": {"true"}}
	if err := conn.PublishMsg(&nats.Msg{Subject: subject, Header: header}); err != nil {
		_ = reports.Unsubscribe() // the connection is in trouble, as err says
		return nil, err
	}
	return reports, nil
}

// onlyWatchers says whether the reports that have come show no worker: none
// but wildcard subscribers outside any queue group. It is false if one is missing.
func onlyWatchers(reports *nats.Subscription) bool {
	// Reports come in any order, so they are counted only once all are read.
	missing := int64(1)
	for {
		report, err := reports.NextMsg(0)
		if err != nil {
			return missing == 0
		}
		missing += gjson.GetBytes(report.Data, "hops").Int() - 1
		for _, egress := range gjson.GetBytes(report.Data, `events.#(type=="eg")#`).Array() {
			subject := egress.Get("sub").Str // empty for a hop to another server
			if egress.Get("queue").Exists() || subject != "" && !strings.ContainsAny(subject, "*>") {
				return false
			}
		}
	}
}
