package control

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// answerJobAfter is within the five seconds that `nats request` waits.
	answerJobAfter = 3 * time.Second
	maxJobs        = 16
	// keptJobs is how many that have ended a dispatcher remembers.
	keptJobs = 100
)

var errCancelled = errors.New("it was cancelled")

// jobs are one dispatcher's, oldest first. The zero value is ready.
type jobs struct {
	mu  sync.Mutex
	all []*job
}

type job struct {
	cancel context.CancelCauseFunc
	done   chan struct{}

	mu    sync.Mutex
	state Job
}

func (j *job) update(edit func(*Job)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	edit(&j.state)
}

func (j *job) now() *Job {
	j.mu.Lock()
	defer j.mu.Unlock()
	state := j.state
	if state.Erased != nil {
		state.Erased = new(*state.Erased)
	}
	return &state
}

// step says what j is doing, and how far it is.
func (j *job) step(name string, progress, total int) {
	j.update(func(state *Job) { state.Step, state.Progress, state.Total = name, progress, total })
}

// startJob runs work beyond the request, and returns its state when it ends or
// the answer is due.
func (s *Service) startJob(operation string, dryRun bool, work func(context.Context, *job) error) (*Job, error) {
	ctx, cancel := context.WithCancelCause(s.working.ctx)
	j := &job{
		cancel: cancel, done: make(chan struct{}),
		state: Job{ID: strings.ToLower(rand.Text()[:10]), Operation: operation, DryRun: dryRun},
	}
	if err := s.jobs.add(j); err != nil {
		cancel(err)
		return nil, err
	}
	s.working.start(func(context.Context) {
		defer close(j.done)
		defer cancel(nil)
		err := work(ctx, j)
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		j.update(func(state *Job) {
			if state.Done = true; err != nil {
				state.Error = err.Error()
			}
		})
		s.logJob(j.now())
	})
	select {
	case <-j.done:
	case <-s.working.ctx.Done():
		return nil, errStopped
	case <-time.After(answerJobAfter):
	}
	return j.now(), nil
}

// logJob leaves a trace of what an operator did, since the caller may be gone.
func (s *Service) logJob(j *Job) {
	log := s.Log.With("job", j.ID, "operation", j.Operation, "replayed", j.Replayed, "superseded", j.Superseded, "discarded", j.Discarded)
	if j.Error != "" {
		log.Warn("a job ended early", "error", j.Error)
	} else if !j.DryRun {
		log.Info("a job is done")
	}
}

func (js *jobs) add(j *job) error {
	js.mu.Lock()
	defer js.mu.Unlock()
	ended := 0
	for _, other := range js.all {
		if other.now().Done {
			ended++
		}
	}
	if len(js.all)-ended >= maxJobs {
		return fmt.Errorf("%d jobs are running: wait for one, or cancel it", maxJobs)
	}
	js.all = append(slices.DeleteFunc(js.all, func(other *job) bool {
		forget := ended > keptJobs && other.now().Done
		if forget {
			ended--
		}
		return forget
	}), j)
	return nil
}

func (js *jobs) list() []*job {
	js.mu.Lock()
	defer js.mu.Unlock()
	return slices.Clone(js.all)
}

func (js *jobs) unfinished() (states []Job) {
	for _, j := range js.list() {
		if state := j.now(); !state.Done {
			states = append(states, *state)
		}
	}
	return states
}

// find returns nil if the job is not one of these.
func (js *jobs) find(r JobRequest) *Job {
	for _, j := range js.list() {
		if j.now().ID != r.Job {
			continue
		}
		if r.Cancel {
			j.cancel(errCancelled)
			select {
			case <-j.done:
			case <-time.After(secondChance):
			}
		}
		return j.now()
	}
	return nil
}

func (s *Service) job(ctx context.Context, r JobRequest) (*Job, error) {
	found, err := gather[*Job](ctx, s, question{subject: askJob, body: r, dispatchers: true})
	if err != nil {
		return nil, err
	}
	if state := cmp.Or(found.answers...); state != nil {
		return state, nil
	}
	return nil, notFound("no dispatcher knows job %.40q: if its own has stopped, it is safe to make the request again", r.Job)
}
