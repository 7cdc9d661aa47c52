package status

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/health"
	"github.com/sluice/sluice/internal/ops/peer"
	"github.com/sluice/sluice/internal/ops/stats"
	"github.com/sluice/sluice/pipeline"
)

var (
	askReport = peer.Question[peer.Nothing, report]{Name: "report"}
	askTail   = peer.Question[api.TailRequest, api.Tail]{Name: "tail"}
)

// A Process tells the [Service] what only it knows.
type Process struct {
	// Replica has the name that the process has in the rosters.
	Replica api.Replica
	// Embeds says that the NATS server runs in the process.
	Embeds bool
	Stats  *stats.Stats
	Faults func() health.Faults
	// Lanes is nil unless the process dispatches.
	Lanes func() []pipeline.LaneStatus
}

// Register has responder answer for p.
func (p *Process) Register(responder *peer.Responder) {
	askReport.Handle(responder, p.report)
	askTail.Handle(responder, p.readFeed)
}

type report struct {
	api.Replica
	// Now is by the same clock as the report's other times.
	Now      time.Time             `json:"now"`
	Embeds   bool                  `json:"embeds,omitempty"`
	Counts   stats.Snapshot        `json:"counts"`
	Lanes    []pipeline.LaneStatus `json:"lanes"`
	Webhooks health.Webhooks       `json:"webhooks"`
	Faults   health.Faults         `json:"faults"`
}

func (p *Process) report(context.Context, peer.Nothing) (report, error) {
	r := report{Replica: p.Replica, Embeds: p.Embeds, Webhooks: p.Stats.Answers(), Faults: p.Faults()}
	if p.Lanes != nil {
		r.Lanes = p.Lanes()
	}
	r.Now = time.Now()
	r.Counts = p.Stats.Snapshot(r.Now)
	return r, nil
}

// process returns what health needs of r.
func (r *report) process() health.Process {
	finished := map[health.FlowName]time.Time{}
	for _, tries := range r.Counts.Tries {
		flow := health.FlowName{Namespace: tries.Key.Namespace, Flow: tries.Key.Flow}
		ended := tries.Key.Outcome != pipeline.Retrying && tries.Key.Outcome != pipeline.Waiting
		if ended && tries.Last.After(finished[flow]) {
			finished[flow] = tries.Last
		}
	}
	return health.Process{
		Name: r.Name, Version: r.Version, Roles: r.Roles, Now: r.Now, Embeds: r.Embeds,
		Lanes: r.Lanes, Finished: finished, Webhooks: r.Webhooks, Faults: r.Faults,
	}
}

func (p *Process) readFeed(_ context.Context, r api.TailRequest) (tail api.Tail, _ error) {
	tail.Entries, tail.Dropped = p.Stats.Read(r.Watch, func(e stats.Entry) bool {
		object := pipeline.Object{Namespace: e.Namespace, Account: e.Account, Kind: e.ObjectKind, SourceID: e.SourceID}
		return r.Holds(object, e.EventKind) && api.Selects(r.Flow, e.Flow) && api.Selects(r.Outcome, e.Outcome)
	}, time.Now())
	return tail, nil
}
