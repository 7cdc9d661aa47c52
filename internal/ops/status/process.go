package status

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/peer"
	"github.com/sluice/sluice/internal/ops/stats"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
)

var (
	askReport  = peer.Question[peer.Nothing, report]{Name: "report"}
	askTail    = peer.Question[api.TailRequest, api.Tail]{Name: "tail"}
	askSecrets = peer.Question[peer.Nothing, secretsReport]{Name: "secrets"}
)

// A Process tells the [Service] what only it knows.
type Process struct {
	// Replica has the name that the process has in the rosters.
	Replica api.Replica
	Stats   *stats.Stats
	Packs   Packs
	// MissingSecrets returns those of a pack that the roles need and cannot find.
	MissingSecrets func(*pack.Pack) []string
	// Lanes is nil unless the process dispatches.
	Lanes func() []pipeline.LaneStatus
}

// Register has responder answer for p.
func (p *Process) Register(responder *peer.Responder) {
	askReport.Handle(responder, p.report)
	askTail.Handle(responder, p.readFeed)
	askSecrets.Handle(responder, p.secrets)
}

type report struct {
	api.Replica
	Counts stats.Snapshot        `json:"counts"`
	Lanes  []pipeline.LaneStatus `json:"lanes"`
}

func (p *Process) report(context.Context, peer.Nothing) (report, error) {
	r := report{Replica: p.Replica, Counts: p.Stats.Snapshot(time.Now())}
	if p.Lanes != nil {
		r.Lanes = p.Lanes()
	}
	return r, nil
}

func (p *Process) readFeed(_ context.Context, r api.TailRequest) (tail api.Tail, _ error) {
	tail.Entries, tail.Dropped = p.Stats.Read(r.Watch, func(e stats.Entry) bool {
		object := pipeline.Object{Namespace: e.Namespace, Account: e.Account, Kind: e.ObjectKind, SourceID: e.SourceID}
		return r.Holds(object, e.EventKind) && api.Selects(r.Flow, e.Flow) && api.Selects(r.Outcome, e.Outcome)
	}, time.Now())
	return tail, nil
}

type secretsReport struct {
	api.Replica
	Missing []string `json:"missing"`
}

func (p *Process) secrets(context.Context, peer.Nothing) (secretsReport, error) {
	r := secretsReport{Replica: p.Replica}
	for _, installed := range p.Packs.Packs() {
		for _, name := range p.MissingSecrets(installed) {
			r.Missing = append(r.Missing, fmt.Sprintf("%s (%s)", name, installed.Namespace))
		}
	}
	return r, nil
}
