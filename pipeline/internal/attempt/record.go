package attempt

import (
	"time"

	"github.com/sluice/sluice/pipeline"
)

// A Recorder is the part of a [pipeline.WorkItemService] that takes verdicts.
type Recorder interface {
	Retry(item *pipeline.WorkItem, state *pipeline.State)
	Fork(item *pipeline.WorkItem, state *pipeline.State, more []*pipeline.WorkItem)
	Complete(items []*pipeline.WorkItem, note *pipeline.Note)
	Fail(items []*pipeline.WorkItem, letter *pipeline.DeadLetter)
	WriteSyncState(state *pipeline.SyncState)
}

// Record tells a partition's service the verdict on t.
func Record(service Recorder, t *Try, v *Verdict, now time.Time) {
	switch {
	case v.Action == Finish:
		service.Complete(t.Group(), note(t, v, now))
	case v.Action == Fail:
		letter := letter(t, v, now)
		if v.Reason != pipeline.ReasonUnreadable {
			service.WriteSyncState(&pipeline.SyncState{
				Object: letter.Envelope.Object(), Flow: letter.Flow, Stage: letter.Stage,
				LastError: letter.LastError, Count: letter.Attempts, At: now,
			})
		}
		service.Fail(t.Group(), letter)
	case len(t.Forks) > 0:
		service.Fork(t.Items[0], new(v.State), t.Forks)
	default:
		service.Retry(t.Items[0], new(v.State))
	}
}

// note returns nil for an event that was done at its first try, on its own.
func note(t *Try, v *Verdict, now time.Time) *pipeline.Note {
	if v.Err == nil && v.State.Attempts == 0 && t.Taken == 1 {
		return nil
	}
	head := t.Items[0]
	note := &pipeline.Note{
		Object: head.Object, Namespace: t.Namespace, Flow: t.Flow, Branch: head.Class.Value().Branch,
		Outcome: v.Outcome, Attempts: v.State.Attempts, At: now,
	}
	if v.Err != nil {
		note.Detail = pipeline.ErrorText(v.Err)
	}
	if len(t.Events) > 0 {
		note.EventKind = t.newest().EventKind
	}
	for _, item := range t.Group() {
		note.Sequences = append(note.Sequences, item.Sequence)
	}
	return note
}

func letter(t *Try, v *Verdict, now time.Time) *pipeline.DeadLetter {
	state := &v.State
	letter := &pipeline.DeadLetter{
		Namespace: t.Namespace, Branch: t.Items[0].Class.Value().Branch,
		Flow: state.Flow, Plan: state.Plan, KeyFlow: state.KeyFlow,
		Reason: v.Reason, Stage: t.Stage, LastError: pipeline.ErrorText(v.Err), Attempts: state.Attempts, FailedAt: now,
		Sequence: t.Items[t.Taken-1].Sequence, ReadsRecord: t.Spec.ReadAhead > 0 && !t.newest().Deletion,
		Progress: state.Progress, Envelope: *t.newest(), Coalesced: t.Events[:len(t.Events)-1],
	}
	if replay := t.Envelopes[0].Replay; replay != nil {
		letter.Sequence = replay.Of
	}
	return letter
}
