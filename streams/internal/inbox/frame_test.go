package inbox

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/pipeline"
)

func TestFrameHoldsItsEvents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var events []pipeline.QueueEnvelope
		for _, id := range rapid.SliceOfN(rapid.StringN(1, 20, 200), 1, 20).Draw(t, "ids") {
			events = append(events, pipeline.QueueEnvelope{
				Namespace: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "namespace"),
				ID:        pipeline.DigestOf(id).String(), ObjectKind: "contact", SourceID: id, Payload: []byte("[1]"),
			})
		}
		frame := must(appendToFrame(nil, events))
		for i, got := range must(unpackFrame(packFrame(nil, frame))) {
			e := &events[i]
			if got.id.String() != e.ID || got.object != e.Key() || got.namespace != e.Namespace ||
				!bytes.Equal(got.envelope, must(pipeline.EncodeQueueEnvelope(nil, e))) {
				t.Fatalf("event %d is %+v", i, got)
			}
		}
		cut, err := splitFrame(frame[:rapid.IntRange(0, len(frame)-1).Draw(t, "cut")])
		if err == nil && len(cut) == len(events) {
			t.Fatal("a frame that was cut short passed for whole")
		}
	})
}

func FuzzFrame(f *testing.F) {
	f.Add(must(appendToFrame(nil, numbered("crm", 0, 2))))
	f.Fuzz(func(t *testing.T, frame []byte) {
		_, err := unpackFrame(frame)
		if err != nil && !errors.Is(err, errDamagedFrame) && !errors.Is(err, errLaterFrame) {
			t.Fatal(err)
		}
		events, err := unpackFrame(packFrame(nil, frame))
		size := 0
		for _, e := range events {
			size += eventHeadSize + len(e.envelope)
		}
		if err == nil && size != len(frame) {
			t.Fatalf("its events account for %d of %d bytes", size, len(frame))
		}
	})
}

// laterFrame returns a frame as the next version might write it.
func laterFrame() []byte {
	frame := packFrame(nil, []byte("events in a new format"))
	frame[0]++
	return frame
}

func TestANewerFrameIsRefused(t *testing.T) {
	_, err := unpackFrame(laterFrame())
	if !errors.Is(err, errLaterFrame) || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("got %v", err)
	}
	if _, err := unpackFrame([]byte(`{"not":"a frame"}`)); !errors.Is(err, errDamagedFrame) {
		t.Errorf("garbage gave %v", err)
	}
}
