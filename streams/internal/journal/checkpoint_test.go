package journal

import (
	"strings"
	"testing"
	"unique"

	"github.com/sluice/sluice/pipeline"
)

func FuzzCheckpoint(f *testing.F) {
	c := Checkpoint{Cursor: 9, Finished: []ItemID{{3, "audit"}}}
	c.Park(&pipeline.WorkItem{Sequence: 7, Class: unique.Make(pipeline.Class{Flow: "sync"})}, &pipeline.State{Attempts: 2}, 0)
	f.Add(must(c.Encode()))
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := Decode(data); err == nil {
			r := Recovery{items: map[ItemID]Entry{}}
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
