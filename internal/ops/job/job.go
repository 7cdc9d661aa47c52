// Package job runs the operations that outlast their request.
package job

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/peer"
)

var (
	askJob     = peer.Question[api.JobRequest, *api.Job]{Name: "job", Dispatchers: true}
	askRunning = peer.Question[peer.Nothing, []api.Job]{Name: "jobs", Dispatchers: true}
	errStopped = errors.New("its dispatcher was stopped")
)

// A Service runs a dispatcher's jobs.
type Service struct {
	peers   *peer.Gatherer
	log     *slog.Logger
	jobs    jobs
	working *concur.Group
}

// NewService returns a Service with no jobs.
func NewService(peers *peer.Gatherer, log *slog.Logger) *Service {
	return &Service{peers: peers, log: log, working: concur.NewGroup(maxJobs)}
}

// Register adds s's operation to table, and its answers to responder.
func (s *Service) Register(table *api.Table, responder *peer.Responder) {
	api.OpJob.Handle(table, s.job)
	askJob.Handle(responder, func(_ context.Context, r api.JobRequest) (*api.Job, error) { return s.jobs.find(r), nil })
	askRunning.Handle(responder, func(context.Context, peer.Nothing) ([]api.Job, error) { return s.jobs.unfinished(), nil })
}

// Running returns the jobs that have not ended.
func (s *Service) Running(ctx context.Context) ([]api.Job, error) {
	all, err := askRunning.Gather(ctx, s.peers, peer.Nothing{})
	return append([]api.Job{}, slices.Concat(all.Answers...)...), err
}

// Close stops the jobs, each of which is safe to ask for again.
func (s *Service) Close() { s.working.Close() }

const (
	// answerJobAfter is within the five seconds that `nats request` waits.
	answerJobAfter = 3 * time.Second
	cancelWithin   = 150 * time.Millisecond
	maxJobs        = 16
	// keptJobs is how many that have ended a dispatcher remembers.
	keptJobs = 100
)

var errCancelled = errors.New("it was cancelled")

// jobs are one dispatcher's, oldest first. The zero value is ready.
type jobs struct {
	mu  sync.Mutex
	all []*Job
}

// A Job is one that is running, or has ended.
type Job struct {
	cancel context.CancelCauseFunc
	done   chan struct{}

	mu    sync.Mutex
	state api.Job
}

// Update edits what j reports.
func (j *Job) Update(edit func(*api.Job)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	edit(&j.state)
}

// Now returns what j reports.
func (j *Job) Now() *api.Job {
	j.mu.Lock()
	defer j.mu.Unlock()
	state := j.state
	if state.Erased != nil {
		state.Erased = new(*state.Erased)
	}
	return &state
}

// Step says what j is doing, and how far it is.
func (j *Job) Step(name string, progress, total int) {
	j.Update(func(state *api.Job) { state.Step, state.Progress, state.Total = name, progress, total })
}

// Start runs work beyond the request, and returns its state when it ends or
// the answer is due.
func (s *Service) Start(operation string, dryRun bool, work func(context.Context, *Job) error) (*api.Job, error) {
	ctx, cancel := context.WithCancelCause(context.Background())
	j := &Job{
		cancel: cancel, done: make(chan struct{}),
		state: api.Job{ID: strings.ToLower(rand.Text()[:10]), Operation: operation, DryRun: dryRun},
	}
	if err := s.jobs.add(j); err != nil {
		cancel(err)
		return nil, err
	}
	s.working.Go(func(working context.Context) {
		defer context.AfterFunc(working, func() { cancel(errStopped) })()
		defer close(j.done)
		defer cancel(nil)
		err := work(ctx, j)
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		j.Update(func(state *api.Job) {
			if state.Done = true; err != nil {
				state.Error = err.Error()
			}
		})
		s.logJob(j.Now())
	})
	select {
	case <-j.done:
	case <-time.After(answerJobAfter):
	}
	return j.Now(), nil
}

// logJob leaves a trace of what an operator did, since the caller may be gone.
func (s *Service) logJob(j *api.Job) {
	log := s.log.With("job", j.ID, "operation", j.Operation, "replayed", j.Replayed, "superseded", j.Superseded, "discarded", j.Discarded)
	if j.Error != "" {
		log.Warn("a job ended early", "error", j.Error)
	} else if !j.DryRun {
		log.Info("a job is done")
	}
}

func (js *jobs) add(j *Job) error {
	js.mu.Lock()
	defer js.mu.Unlock()
	ended := 0
	for _, other := range js.all {
		if other.Now().Done {
			ended++
		}
	}
	if len(js.all)-ended >= maxJobs {
		return fmt.Errorf("%d jobs are running: wait for one, or cancel it", maxJobs)
	}
	js.all = append(slices.DeleteFunc(js.all, func(other *Job) bool {
		forget := ended > keptJobs && other.Now().Done
		if forget {
			ended--
		}
		return forget
	}), j)
	return nil
}

func (js *jobs) list() []*Job {
	js.mu.Lock()
	defer js.mu.Unlock()
	return slices.Clone(js.all)
}

func (js *jobs) unfinished() (states []api.Job) {
	for _, j := range js.list() {
		if state := j.Now(); !state.Done {
			states = append(states, *state)
		}
	}
	return states
}

// find returns nil if the job is not one of these.
func (js *jobs) find(r api.JobRequest) *api.Job {
	for _, j := range js.list() {
		if j.Now().ID != r.Job {
			continue
		}
		if r.Cancel {
			j.cancel(errCancelled)
			select {
			case <-j.done:
			case <-time.After(cancelWithin):
			}
		}
		return j.Now()
	}
	return nil
}

func (s *Service) job(ctx context.Context, r api.JobRequest) (*api.Job, error) {
	found, err := askJob.Gather(ctx, s.peers, r)
	if err != nil {
		return nil, err
	}
	if state := cmp.Or(found.Answers...); state != nil {
		return state, nil
	}
	return nil, api.NotFound("no dispatcher knows job %.40q: if its own has stopped, it is safe to make the request again", r.Job)
}
