package replay

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/intake"
	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/ops/job"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

const (
	defaultRate           = 20_000
	batchSize, batchBytes = 1000, 4 << 20
)

// limiter lets a tenth of a second's events through at a time.
func limiterOf(p api.Pace) *rate.Limiter {
	perSecond := int(cmp.Or(p.Rate, defaultRate))
	return rate.NewLimiter(rate.Limit(perSecond), min(max(perSecond/10, 1), batchSize))
}

// remapped returns what an event is by the current pack.
func (s *Service) remapped(e pipeline.QueueEnvelope) []pipeline.QueueEnvelope {
	return intake.Remap(s.Packs, e)
}

func hasObject(o pipeline.Object) bool { return o.Kind != "" && o.SourceID != "" }

// replayLetters stores each batch as new events before it removes its letters,
// so a crash loses none. The store drops a letter's second replay.
func (s *Service) replayLetters(_ context.Context, r api.ReplayLettersRequest) (*api.Job, error) {
	return s.letterJob(api.OpReplayLetters.Name, r.DiscardRequest, func(ctx context.Context, j *job.Job, infos []streams.LetterInfo) error {
		infos = slices.DeleteFunc(slices.Clone(infos), func(info streams.LetterInfo) bool {
			if info.Arrival == 0 {
				j.Update(func(state *api.Job) { state.Skipped++ })
			}
			return info.Arrival == 0
		})
		if err := s.Packs.Refresh(ctx); err != nil {
			return err
		}
		arrivals := s.Store.History().Arrivals(nil)
		if !r.Force {
			var err error
			if arrivals, err = s.arrivalsSince(ctx, j, infos); err != nil {
				return err
			}
		}
		j.Step("replaying", 0, len(infos))
		for limiter := limiterOf(r.Pace); len(infos) > 0; {
			letters, err := s.Store.DLQ().Load(ctx, infos[:min(len(infos), limiter.Burst())])
			if err == nil && !r.DryRun {
				err = limiter.WaitN(ctx, len(letters))
			}
			if err == nil {
				err = s.replayBatch(ctx, j, infos[:len(letters)], letters, arrivals, r.DryRun)
			}
			if err != nil {
				return err
			}
			infos = infos[len(letters):]
		}
		return nil
	})
}

// arrivalsSince follows the objects whose letters would run on their payload alone.
func (s *Service) arrivalsSince(ctx context.Context, j *job.Job, infos []streams.LetterInfo) (*streams.Arrivals, error) {
	objects := map[pipeline.Digest]uint64{}
	follow := func(object pipeline.Digest, arrival uint64) {
		objects[object] = min(arrival, cmp.Or(objects[object], arrival))
	}
	var unmapped []streams.LetterInfo
	for _, info := range infos {
		if class := info.Class.Value(); class.Reason == pipeline.ReasonUnreadable {
			unmapped = append(unmapped, info)
		} else if !class.ReadsRecord {
			follow(info.Key, info.Arrival)
		}
	}
	for len(unmapped) > 0 {
		letters, err := s.Store.DLQ().Load(ctx, unmapped)
		if err != nil {
			return nil, err
		}
		unmapped = unmapped[len(letters):]
		for _, letter := range slices.DeleteFunc(letters, func(letter *pipeline.DeadLetter) bool { return letter == nil }) {
			for _, e := range s.remapped(letter.Envelope) {
				if hasObject(e.Object()) {
					follow(e.Key(), letter.Sequence)
				}
			}
		}
	}
	arrivals := s.Store.History().Arrivals(objects)
	return arrivals, arrivals.CatchUp(ctx, func(done, total int) { j.Step("looking for later events", done, total) })
}

func (s *Service) replayBatch(ctx context.Context, j *job.Job, infos []streams.LetterInfo, letters []*pipeline.DeadLetter, arrivals *streams.Arrivals, dryRun bool) error {
	// Events go on arriving during a long replay.
	if err := arrivals.CatchUp(ctx, func(int, int) {}); err != nil {
		return err
	}
	var again []streams.Resubmission
	var replayed []streams.LetterInfo
	superseded := 0
	for i, letter := range letters {
		if letter == nil {
			continue // someone else has seen to it
		}
		events := s.remapped(letter.Replay())
		if !letter.ReadsRecord && slices.ContainsFunc(events, func(e pipeline.QueueEnvelope) bool { return arrivals.Superseded(e.Key(), letter.Sequence) }) {
			superseded++
			continue
		}
		again, replayed = append(again, streams.Resubmission{Origin: infos[i].Origin(), Events: events}), append(replayed, infos[i])
	}
	if !dryRun {
		// A cancelled job finishes its batch, so that its counts are true.
		ctx := context.WithoutCancel(ctx)
		if err := s.Store.History().Resubmit(ctx, again); err != nil {
			return err
		}
		if err := s.Letters.Close(ctx, replayed, pipeline.Replayed); err != nil {
			return err
		}
	}
	j.Update(func(state *api.Job) {
		state.Replayed, state.Superseded, state.Progress = state.Replayed+len(replayed), state.Superseded+superseded, state.Progress+len(letters)
	})
	return nil
}

// A rerun is a replay of retained events.
type rerun struct {
	*Service
	api.ReplayRequest
	job     *job.Job
	limiter *rate.Limiter
	// unrouted holds the notes of the runs to repeat, by sequence, if Unrouted is set.
	unrouted map[uint64][]*pipeline.Note

	batch []streams.Resubmission
	notes []*pipeline.Note
	size  int
}

func (s *Service) replay(ctx context.Context, r api.ReplayRequest) (*api.Job, error) {
	if _, err := s.Pack(ctx, r.Namespace); err != nil {
		return nil, err
	}
	return s.Jobs.Start(api.OpReplay.Name, r.DryRun, func(ctx context.Context, j *job.Job) error {
		return (&rerun{Service: s, ReplayRequest: r, job: j, limiter: limiterOf(r.Pace)}).run(ctx)
	})
}

func (r *rerun) run(ctx context.Context) error {
	stretch, err := r.Store.History().Stretch(ctx, searchFor(r.Scope, r.Period))
	if err == nil && r.Unrouted {
		stretch, err = r.findUnrouted(ctx, stretch)
	}
	if err != nil {
		return err
	}
	from, through := stretch.Bounds()
	total := int(max(through+1, from) - from)
	r.job.Step("replaying", 0, total)
	if err := stretch.Each(ctx, func(e *streams.StoredEvent) error {
		if r.take(e); len(r.batch) < r.limiter.Burst() && r.size < batchBytes {
			return nil
		}
		r.job.Step("replaying", int(e.Sequence-from), total)
		return r.flush(ctx)
	}); err != nil {
		return err
	}
	if err := r.flush(ctx); err != nil {
		return err
	}
	r.job.Step("replaying", total, total)
	return nil
}

// findUnrouted narrows stretch to the runs whose last note says unrouted.
func (r *rerun) findUnrouted(ctx context.Context, stretch streams.Stretch) (streams.Stretch, error) {
	r.job.Step("looking for unrouted events", 0, 0)
	notes, _, err := r.Store.History().Notes(ctx, streams.NoteSearch{Since: r.Since.Time(), Mentions: []string{r.Namespace}},
		func(note *pipeline.Note) bool { return note.Namespace == r.Namespace }, func(*pipeline.SyncState) bool { return false })
	r.unrouted = map[uint64][]*pipeline.Note{}
	from, through := uint64(math.MaxUint64), uint64(0)
	for id, note := range lastNotes(notes) {
		if note.Outcome == pipeline.Unrouted {
			r.unrouted[id.sequence] = append(r.unrouted[id.sequence], note)
			from, through = min(from, id.sequence), max(through, id.sequence)
		}
	}
	return stretch.Within(from, through), err
}

// take adds an event to the batch, if it is one to repeat.
func (r *rerun) take(e *streams.StoredEvent) {
	again := e.QueueEnvelope
	if !r.Unrouted {
		if e.Replay == nil { // else its first arrival stands for it
			again.Replay = &pipeline.Replay{Of: e.Sequence}
			r.add(fmt.Sprint(r.job.Now().ID, "/", e.Sequence), again, "")
		}
		return
	}
	for _, note := range r.unrouted[e.Sequence] {
		again.Replay = new(*cmp.Or(e.Replay, &pipeline.Replay{Of: e.Sequence}))
		if note.Flow != "" { // it was routed once, and its other flows have had it
			again.Replay.Alone, again.Replay.Branch = true, note.Branch
		}
		if r.add(fmt.Sprint("unrouted/", e.Sequence, "@", e.Stored.UnixNano(), "/", note.Branch), again, note.Branch) {
			r.notes = append(r.notes, &pipeline.Note{
				Sequences: []uint64{e.Sequence}, Object: note.Object, Namespace: note.Namespace, Flow: note.Flow, Branch: note.Branch,
				Outcome: pipeline.Replayed, Detail: "was unrouted", At: time.Now(),
			})
		}
	}
}

// add reports false for an event that would still reach no flow.
func (r *rerun) add(origin string, e pipeline.QueueEnvelope, branch string) bool {
	events := r.remapped(e)
	if !slices.ContainsFunc(events, func(e pipeline.QueueEnvelope) bool { return r.Routed(&e, branch) }) {
		r.job.Update(func(state *api.Job) { state.Skipped++ })
		return false
	}
	r.batch, r.size = append(r.batch, streams.Resubmission{Origin: origin, Events: events}), r.size+len(e.Payload)
	return true
}

func (r *rerun) flush(ctx context.Context) error {
	if !r.DryRun {
		if err := r.pace(ctx); err != nil {
			return err
		}
		ctx := context.WithoutCancel(ctx)
		if err := r.Store.History().Resubmit(ctx, r.batch); err != nil {
			return err
		}
		if err := r.Store.History().AddNotes(ctx, r.notes); err != nil {
			return err
		}
	}
	r.job.Update(func(state *api.Job) { state.Replayed += len(r.batch) })
	r.batch, r.notes, r.size = nil, nil, 0
	return nil
}

// pace also waits while the namespace is full, as a vendor would have to.
func (r *rerun) pace(ctx context.Context) error {
	for len(r.batch) > 0 && slices.Contains(r.Store.Gate().FullNamespaces(), r.Namespace) {
		r.job.Update(func(state *api.Job) { state.Step = "waiting for the backlog to drain" })
		if !concur.Sleep(ctx, time.Second) {
			return context.Cause(ctx)
		}
	}
	return r.limiter.WaitN(ctx, min(len(r.batch), r.limiter.Burst()))
}

type runID struct {
	sequence uint64
	branch   string
}

// lastNotes returns the note that counts for each run. What an operator did
// with a dead letter goes for all the events that shared it.
func lastNotes(notes []*pipeline.Note) map[runID]*pipeline.Note {
	last := map[runID]*pipeline.Note{}
	for _, note := range notes {
		for _, sequence := range note.Sequences {
			id := runID{sequence, note.Branch}
			if dead := last[id]; dead != nil && dead.Outcome == pipeline.Dead && (note.Outcome == pipeline.Replayed || note.Outcome == pipeline.Discarded) {
				dead.Outcome, dead.Detail, dead.At = note.Outcome, note.Detail, note.At
			} else {
				last[id] = note
			}
		}
	}
	return last
}

func searchFor(scope api.Scope, period api.Period) streams.Search {
	return streams.Search{
		Since: period.Since.Time(), Until: period.Until.Time(), Mentions: cmp.Or(scope.SourceID, scope.Account, scope.Namespace),
		Match: func(e *pipeline.QueueEnvelope) bool { return scope.Holds(e.Object(), e.EventKind) },
	}
}
