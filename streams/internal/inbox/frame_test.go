package inbox

import (
	"bytes"
	"strings"
	"testing"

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

func TestANewerFrameIsRefused(t *testing.T) {
	if _, err := unpackFrame(nil, []byte{frameVersion + 1}); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("got %v", err)
	}
}
