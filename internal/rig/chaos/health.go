package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/rig/fleet"
)

const (
	// saysSoWithin is how long accepted work may stand still under a green verdict.
	saysSoWithin = 15 * time.Second
	readEvery    = time.Second
	// doctor is a process of its own, so it is asked less often.
	doctorEvery = 3 * time.Second
	readTimeout = 5 * time.Second

	// stuckFlow names a flow, and the kind of event that it takes.
	stuckFlow = "stuck"
)

// A reading is one answer to whether all is well.
type reading struct {
	source          string
	asked, answered time.Time
	green           bool
	// blamesStuck says that it names stuckFlow as being stuck.
	blamesStuck bool
	findings    string
}

// A gauge asks one source. It returns an error if it got no verdict.
type gauge func(context.Context) (reading, error)

// A monitor keeps reading all that tell Sluice's health.
type monitor struct {
	mu       sync.Mutex
	readings []reading
}

// The sources of readings. Each dispatcher's metric is one more, under its name.
const fromStatus, fromDoctor = "status", "doctor"

// watch takes readings until ctx ends.
func (m *monitor) watch(ctx context.Context, r *rig) {
	var gauges sync.WaitGroup
	defer gauges.Wait()
	gauges.Go(func() { m.follow(ctx, fromStatus, readEvery, r.readStatus) })
	gauges.Go(func() { m.follow(ctx, fromDoctor, doctorEvery, r.readDoctor) })
	for _, p := range r.replicas[dispatch] {
		gauges.Go(func() { m.follow(ctx, p.Name, readEvery, metricOf(p)) })
	}
}

func (m *monitor) follow(ctx context.Context, source string, every time.Duration, read gauge) {
	for concur.Sleep(ctx, every) {
		asked := time.Now()
		attempt, cancel := context.WithTimeout(ctx, readTimeout)
		r, err := read(attempt)
		cancel()
		if err != nil {
			continue // silence is not green
		}
		r.source, r.asked, r.answered = source, asked, time.Now()
		m.mu.Lock()
		m.readings = append(m.readings, r)
		m.mu.Unlock()
	}
}

func (m *monitor) all() []reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.readings)
}

func (r *rig) readStatus(ctx context.Context) (reading, error) {
	reply, err := r.js.Conn().RequestWithContext(ctx, "sluice.ctl.status", []byte("{}"))
	if err != nil {
		return reading{}, err
	}
	health := gjson.GetBytes(reply.Data, "health")
	if !health.Exists() {
		return reading{}, fmt.Errorf("the status has no verdict: %s", reply.Data)
	}
	stuck := health.Get(`findings.#(kind=="stuck")#|#(flow=="` + stuckFlow + `")`)
	return reading{green: health.Get("level").Str != "failed", blamesStuck: stuck.Exists(), findings: health.Raw}, nil
}

func (r *rig) readDoctor(ctx context.Context) (reading, error) {
	out, err := r.Command(ctx, "doctor")
	if out == "" {
		return reading{}, fmt.Errorf("doctor printed nothing: %w", err)
	}
	blames := strings.Contains(out, namespace+"."+stuckFlow+" is stuck")
	return reading{green: err == nil, blamesStuck: blames, findings: out}, nil
}

func metricOf(p *fleet.Process) gauge {
	return func(ctx context.Context) (reading, error) {
		metrics, err := p.Metrics(ctx)
		if err != nil {
			return reading{}, err
		}
		if !strings.Contains(metrics, "\nsluice_cluster_healthy ") {
			return reading{}, fmt.Errorf("%s exports no verdict", p.Name)
		}
		r := reading{green: strings.Contains(metrics, "\nsluice_cluster_healthy 1\n")}
		for line := range strings.Lines(metrics) {
			if strings.HasPrefix(line, "sluice_cluster_findings{") {
				r.findings += line
				r.blamesStuck = r.blamesStuck || strings.Contains(line, `flow="`+stuckFlow+`",kind="stuck"`)
			}
		}
		return r, nil
	}
}

// judgeStalls finds the green readings that were taken while a flow stood still.
func judgeStalls(readings []reading, histories map[string]history) (breaches []breach) {
	byFlow := map[string][]history{}
	for _, h := range histories {
		byFlow[flowOfKind[h.kind]] = append(byFlow[flowOfKind[h.kind]], h)
	}
	for _, r := range readings {
		for flow, histories := range byFlow {
			if r.green && stoodStill(histories, r.asked.Add(-saysSoWithin), r.answered) {
				detail := fmt.Sprintf("%s was green at %s, when %s had made no progress for %v",
					r.source, r.asked.Format(clockTime), flow, saysSoWithin)
				breaches = append(breaches, breach{promise: greenMeansMoving, detail: detail})
			}
		}
	}
	return breaches
}

// stoodStill reports whether accepted work waited all through a period in which none ended.
func stoodStill(histories []history, from, to time.Time) bool {
	waited := false
	for _, h := range histories {
		delivered := 0
		for _, r := range h.runs {
			if !r.accepted() || r.ended.After(to) {
				continue
			}
			if r.ended.After(from) {
				return false
			}
			delivered = max(delivered, r.newest())
		}
		waited = waited || delivered < h.acknowledged() && h.acknowledgedAt[delivered].Before(from)
	}
	return waited
}

// judgeBlame wants each source to have named the stuck flow, in a verdict that was not green.
func judgeBlame(readings []reading, sources []string) (breaches []breach) {
	for _, source := range sources {
		blames := func(r reading) bool { return r.source == source && r.blamesStuck && !r.green }
		if !slices.ContainsFunc(readings, blames) {
			detail := source + " never named the stuck flow"
			breaches = append(breaches, breach{promise: greenMeansMoving, detail: detail})
		}
	}
	return breaches
}

// judgeRecovery wants each source's latest reading to be green, and newer than since.
func judgeRecovery(readings []reading, sources []string, since time.Time) (breaches []breach) {
	latest := map[string]reading{}
	for _, r := range readings {
		latest[r.source] = r
	}
	for _, source := range sources {
		if r := latest[source]; !r.green || r.asked.Before(since) {
			detail := fmt.Sprintf("%s last said, at %s: %s", source, r.asked.Format(clockTime), r.findings)
			breaches = append(breaches, breach{promise: greenWhenWell, detail: detail})
		}
	}
	return breaches
}
