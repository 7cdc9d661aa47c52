package journal

import (
	"bytes"
	"encoding/gob"
	"strings"
	"testing"
	"time"
	"unique"

	"github.com/sluice/sluice/pipeline"
)

func FuzzCheckpoint(f *testing.F) {
	c := Checkpoint{Cursor: 9, Finished: []pipeline.ItemID{{Sequence: 3, Branch: "audit"}}}
	c.Park(
		&pipeline.WorkItem{Sequence: 7, Class: unique.Make(pipeline.Class{Flow: "sync"})},
		&pipeline.State{Attempts: 2},
		0,
	)
	f.Add(must(c.Encode()))
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := Decode(data); err == nil {
			r := Recovery{items: map[pipeline.ItemID]Entry{}}
			r.apply(c)
			if len(r.InOrder()) > len(c.Parked) {
				t.Fatal("more WorkItems than were parked")
			}
		}
	})
}

func TestANewerCheckpointIsRefused(t *testing.T) {
	if _, err := Decode([]byte{checkpointVersion + 1}); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("got %v", err)
	}
}

func TestACheckpointOfVersion1KeepsItsWorkAndNamesItsWaits(t *testing.T) {
	type state struct {
		Attempts          int
		Due, WaitingSince time.Time
		WaitLimit         time.Duration
		Flow              string
		Progress          []byte
	}
	type item struct {
		Sequence uint64
		Object   []byte
		State    *state
	}
	due := time.Date(2030, 1, 31, 9, 0, 0, 0, time.UTC)
	states := map[pipeline.WaitKind]*state{
		pipeline.NoWait:      {WaitingSince: due}, // a shared wait
		pipeline.WaitBackoff: {Due: due},
		pipeline.WaitPlanned: {Due: due, WaitingSince: due},
		pipeline.WaitRecord:  {Due: due, WaitingSince: due, WaitLimit: 2 * time.Minute},
		pipeline.WaitHeld:    {Due: due, WaitingSince: due, WaitLimit: 72 * time.Hour},
	}
	old := struct {
		Classes []struct{ Flow string }
		Parked  []item
	}{[]struct{ Flow string }{{"sync"}}, []item{{99, make([]byte, 16), nil}}}
	for kind, s := range states {
		s.Attempts, s.Flow, s.Progress = 2, "sync", []byte("{}")
		old.Parked = append(old.Parked, item{uint64(kind), make([]byte, 16), s})
	}
	data := bytes.NewBuffer([]byte{1})
	if err := gob.NewEncoder(data).Encode(old); err != nil {
		t.Fatal(err)
	}

	c := must(Decode(data.Bytes()))
	if len(c.Parked) != len(old.Parked) || c.Parked[0].State != nil || c.Classes[0].Flow != "sync" {
		t.Fatalf("got %+v", c)
	}
	for _, parked := range c.Parked[1:] {
		kind, got := pipeline.WaitKind(parked.Sequence), parked.State
		if got.Wait.Kind != kind || !got.Wait.Due.Equal(states[kind].Due) || got.Attempts != 2 ||
			string(got.Progress) != "{}" {
			t.Errorf("wait %d became %+v", kind, got)
		}
	}
}
