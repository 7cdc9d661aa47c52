package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/intake"
	"github.com/sluice/sluice/internal/ops/stats"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

// What a dispatcher may ask of all processes.
const (
	peerPrefix, peerVersion = "sluice.peer.", 1

	askReport  = "report"
	askTail    = "tail"
	askSecrets = "secrets"
	askInspect = "inspect"
	askDiscard = "discard"
	askJob     = "job"
	askPauses  = "pauses"
)

// An answer comes in chunks, so that it may be of any size.
const (
	nameHeader, moreHeader = "Sluice-Peer", "Sluice-More"
	chunkSize              = 512 << 10
)

// The roles of a [Replica].
const (
	RoleIngest     = "ingest"
	RoleDispatch   = "dispatch"
	RoleFlowrunner = "flowrunner"
)

// Packs knows the packs in force.
type Packs interface {
	Packs() []*pack.Pack
	// Intake returns nil for a namespace that has no pack.
	Intake(namespace string) (*intake.Intake, error)
	// Refresh catches up with the installed ones.
	Refresh(ctx context.Context) error
}

// A Process is what control sees of the process that it runs in.
type Process struct {
	// Name is the one that it has in the rosters.
	Name    string
	Version string
	Roles   []string

	Store *streams.Store
	Stats *stats.Stats
	Packs Packs
	Log   *slog.Logger
	// MissingSecrets returns those of a pack that the roles need and cannot find.
	MissingSecrets func(*pack.Pack) []string
	// Worker is nil unless the process dispatches.
	Worker *pipeline.Worker
}

// A Peer tells the service what only its own process knows.
type Peer struct {
	Process
	started      time.Time
	jobs         jobs
	subscription *nats.Subscription
	answering    *tasks

	// pausing keeps an older reading of the pauses from overtaking a newer one.
	pausing sync.Mutex
	applied []pipeline.Pause

	mu         sync.Mutex
	partitions map[*streams.Partition]struct{}
}

// Join starts to answer for a process.
func Join(process Process) (_ *Peer, err error) {
	p := &Peer{Process: process, started: time.Now(), answering: newTasks(), partitions: map[*streams.Partition]struct{}{}}
	answers := map[string]func(context.Context, []byte) (any, error){
		askReport: decoded(p.report), askTail: decoded(p.readFeed), askSecrets: decoded(p.secrets),
		askInspect: decoded(p.inspect), askDiscard: decoded(p.discard), askJob: decoded(p.findJob), askPauses: decoded(p.rereadPauses),
	}
	p.subscription, err = p.Store.Conn().Subscribe(peerPrefix+">", func(m *nats.Msg) {
		if answer := answers[strings.TrimPrefix(m.Subject, peerPrefix)]; answer != nil {
			p.answering.start(func(ctx context.Context) {
				value, err := answer(ctx, m.Data)
				p.send(m.Reply, value, err)
			})
		}
	})
	return p, err
}

// Close stops answering.
func (p *Peer) Close() {
	_ = p.subscription.Unsubscribe() // it fails only if the connection is closed
	p.answering.close()
}

// Track has p answer for a partition until the returned function is called.
func (p *Peer) Track(partition *streams.Partition) (untrack func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.partitions[partition] = struct{}{}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.partitions, partition)
	}
}

// holding returns the tracked partitions among units.
func (p *Peer) holding(units []int) []*streams.Partition {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(p.partitions)), func(partition *streams.Partition) bool {
		return !slices.Contains(units, partition.Unit())
	})
}

func decoded[Question, Answer any](answer func(context.Context, Question) (Answer, error)) func(context.Context, []byte) (any, error) {
	return func(ctx context.Context, data []byte) (any, error) {
		question, err := readPeerMessage[Question]("the question", data)
		if err != nil {
			return nil, err
		}
		return answer(ctx, question)
	}
}

// A peerMessage is a question or an answer.
type peerMessage[T any] struct {
	Version int    `json:"v"`
	Value   T      `json:"value"`
	Error   string `json:"error,omitempty"`
}

// readPeerMessage lets unknown fields pass, since releases run side by side in
// an upgrade. One that must not be passed over takes a new peerVersion.
func readPeerMessage[T any](what string, data []byte) (T, error) {
	var m peerMessage[T]
	err := json.Unmarshal(data, &m)
	if err = cmp.Or(pipeline.CheckVersion(what, m.Version, peerVersion), err); err == nil && m.Error != "" {
		err = errors.New(m.Error)
	}
	return m.Value, err
}

func (p *Peer) send(inbox string, value any, err error) {
	answer := peerMessage[any]{Version: peerVersion, Value: value}
	if err != nil {
		answer.Value, answer.Error = nil, err.Error()
	}
	data, _ := json.Marshal(answer) // these are plain structs
	for chunk := range slices.Chunk(data, chunkSize) {
		m := &nats.Msg{Subject: inbox, Header: nats.Header{nameHeader: {p.Name}}, Data: chunk}
		if data = data[len(chunk):]; len(data) > 0 {
			m.Header.Set(moreHeader, "true")
		}
		if p.Store.Conn().PublishMsg(m) != nil {
			return // the asker counts this process as silent
		}
	}
}

type report struct {
	Replica
	Counts stats.Snapshot        `json:"counts"`
	Lanes  []pipeline.LaneStatus `json:"lanes"`
	Jobs   []Job                 `json:"jobs"`
}

func (p *Peer) replica() Replica {
	return Replica{Name: p.Name, Roles: p.Roles, Version: p.Version, Started: p.started}
}

func (p *Peer) report(context.Context, nothing) (report, error) {
	r := report{Replica: p.replica(), Counts: p.Stats.Snapshot(time.Now()), Jobs: p.jobs.unfinished()}
	if p.Worker != nil {
		r.Lanes = p.Worker.Lanes()
	}
	return r, nil
}

func (p *Peer) readFeed(_ context.Context, r TailRequest) (tail Tail, _ error) {
	tail.Entries, tail.Dropped = p.Stats.Read(r.Watch, func(e stats.Entry) bool {
		object := pipeline.Object{Namespace: e.Namespace, Account: e.Account, Kind: e.ObjectKind, SourceID: e.SourceID}
		return r.holds(object, e.EventKind) && selects(r.Flow, e.Flow) && selects(r.Outcome, e.Outcome)
	}, time.Now())
	return tail, nil
}

type secretsReport struct {
	Replica
	Missing []string `json:"missing"`
}

func (p *Peer) secrets(context.Context, nothing) (secretsReport, error) {
	r := secretsReport{Replica: p.replica()}
	for _, installed := range p.Packs.Packs() {
		for _, name := range p.MissingSecrets(installed) {
			r.Missing = append(r.Missing, fmt.Sprintf("%s (%s)", name, installed.Namespace))
		}
	}
	return r, nil
}

func (p *Peer) inspect(ctx context.Context, objects []pipeline.Digest) (standings []streams.Standing, _ error) {
	partitions := p.holding(p.Store.Layout().PartitionsOf(objects...))
	running := map[runID]bool{}
	for i := 0; i < len(objects) && len(partitions) > 0; i++ {
		for _, item := range p.Worker.Unfinished(objects[i]) {
			running[runID{item.Sequence, item.Branch}] = item.Running
		}
	}
	for _, partition := range partitions {
		standing, err := partition.Inspect(ctx, objects)
		if err != nil {
			continue // it is changing hands, and its events show as unknown
		}
		for i, item := range standing.Items {
			standing.Items[i].Running = running[runID{item.Sequence, item.Branch}]
		}
		standings = append(standings, standing)
	}
	return standings, nil
}

type discardOrder struct {
	Target     EraseRequest `json:"target"`
	Partitions []int        `json:"partitions"`
}

type discardReport struct {
	Partitions, Discarded int
}

// discard ends the unfinished work of what is being erased.
func (p *Peer) discard(ctx context.Context, order discardOrder) (discardReport, error) {
	partitions := p.holding(order.Partitions)
	if len(partitions) == 0 {
		return discardReport{}, nil
	}
	var err error
	for _, partition := range partitions {
		err = errors.Join(err, partition.AwaitClaims(ctx))
	}
	target, key := order.Target, order.Target.Key()
	r := discardReport{len(partitions), p.Worker.Discard(func(namespace, account string, object pipeline.Digest) bool {
		return namespace == target.Namespace && account == target.Account && (target.Kind == "" || object == key)
	})}
	for _, partition := range partitions {
		err = errors.Join(err, partition.Flush(ctx))
	}
	return r, err
}

func (p *Peer) findJob(_ context.Context, r JobRequest) (*Job, error) { return p.jobs.find(r), nil }

// ApplyPauses gives the Worker the pauses that are in force.
func (p *Peer) ApplyPauses(ctx context.Context) error {
	p.pausing.Lock()
	defer p.pausing.Unlock()
	pauses, err := p.Store.Pauses(ctx)
	if err == nil && !slices.Equal(pauses, p.applied) {
		p.applied = pauses
		p.Worker.SetPauses(pauses)
	}
	return err
}

func (p *Peer) rereadPauses(ctx context.Context, _ nothing) (nothing, error) {
	if p.Worker == nil {
		return nothing{}, nil
	}
	return nothing{}, p.ApplyPauses(ctx)
}
