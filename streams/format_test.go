package streams

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"unique"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/pipeline"
)

func TestFrameHoldsItsEvents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var events []pipeline.QueueEnvelope
		for _, id := range rapid.SliceOfN(rapid.StringN(1, 20, 200), 1, 20).Draw(t, "ids") {
			events = append(events, pipeline.QueueEnvelope{ID: pipeline.DigestOf(id).String(), Namespace: "crm", ObjectKind: "contact", SourceID: id, Payload: []byte("[1]")})
		}
		frame := must(appendAll(nil, events))
		for i, got := range must(splitFrame(nil, must(unpackFrame(nil, packFrame(nil, frame))))) {
			if e := &events[i]; got.id.String() != e.ID || got.object != e.Key() || !bytes.Equal(got.envelope, must(pipeline.EncodeQueueEnvelope(nil, e))) {
				t.Fatalf("event %d is %+v", i, got)
			}
		}
		if cut, err := splitFrame(nil, frame[:rapid.IntRange(0, len(frame)-1).Draw(t, "cut")]); err == nil && len(cut) == len(events) {
			t.Fatal("a frame that was cut short passed for whole")
		}
	})
}

func TestNewerFormatsAreRefused(t *testing.T) {
	_, frameErr := unpackFrame(nil, []byte{frameVersion + 1})
	_, checkpointErr := decodeCheckpoint([]byte{checkpointVersion + 1})
	_, indexErr := decodeIndexPage([]byte{indexVersion + 1})
	s := newStore(t, Layout{})
	must(s.js.Publish(t.Context(), notePrefix+"0", fmt.Appendf(nil, `{"v":%d,"notes":"crm"}`, notebookVersion+1)))
	_, _, notesErr := s.Notes(t.Context(), NoteSearch{Mentions: []string{"crm"}}, nil, nil)
	for _, err := range []error{frameErr, checkpointErr, indexErr, notesErr} {
		if err == nil || !strings.Contains(err.Error(), "upgrade") {
			t.Errorf("got %v", err)
		}
	}
}

func FuzzFrame(f *testing.F) {
	f.Add(must(appendAll(nil, []pipeline.QueueEnvelope{{ID: pipeline.DigestOf("a").String(), Payload: []byte("1")}, {ID: pipeline.DigestOf("b").String(), Payload: []byte("2")}})))
	f.Fuzz(func(t *testing.T, frame []byte) {
		if unpacked, err := unpackFrame(nil, frame); err == nil {
			frame = unpacked
		}
		events, err := splitFrame(nil, frame)
		size := 0
		for _, e := range events {
			size += eventHeadSize + len(e.envelope)
		}
		if err == nil && size != len(frame) {
			t.Fatalf("its events account for %d of %d bytes", size, len(frame))
		}
	})
}

func FuzzCheckpoint(f *testing.F) {
	c := checkpoint{Cursor: 9, Finished: []itemID{{3, "audit"}}}
	c.park(&pipeline.WorkItem{Sequence: 7, Class: unique.Make(pipeline.Class{Flow: "sync"})}, entry{state: &pipeline.State{Attempts: 2}})
	f.Add(must(c.encode()))
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := decodeCheckpoint(data); err == nil {
			r := recovery{items: map[itemID]recoveredItem{}}
			if r.apply(c); len(r.inOrder()) > len(c.Parked) {
				t.Fatal("more WorkItems than were parked")
			}
		}
	})
}
