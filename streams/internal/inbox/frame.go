package inbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
)

// A frame is many envelopes in one inbox message, and so in one flush: for each
// event its object's key, its id, its envelope's length and its envelope.
//
// It is stored as a version byte and an S2 block. A vendor's events are much
// alike, and compressing them costs less than writing and reading them whole.
// Later versions must keep that much, since it tells them from garbage.
const frameVersion = 1

const (
	// maxFrame is past what any body makes, so that damage cannot ask for more memory.
	maxFrame = 512 << 20

	digestSize    = len(pipeline.Digest{})
	eventHeadSize = 2*digestSize + 4
	// envelopeRoom is a guess at a framed event's size beyond its payload.
	envelopeRoom = 320
)

var (
	errDamagedFrame = errors.New("the frame is damaged")
	errLaterFrame   = errors.New("it waits for a later version")
)

// A framedEvent is an event that is ready to be stored.
type framedEvent struct {
	namespace  string
	object, id pipeline.Digest
	envelope   []byte
}

// framedSize is about what events add to a frame.
func framedSize(events []pipeline.QueueEnvelope) (size int) {
	for i := range events {
		size += len(events[i].Payload) + envelopeRoom
	}
	return size
}

// appendToFrame adds events to frame.
func appendToFrame(frame []byte, events []pipeline.QueueEnvelope) ([]byte, error) {
	for i := range events {
		e := &events[i]
		var id pipeline.Digest
		err := id.UnmarshalText([]byte(e.ID))
		if err != nil {
			return nil, err
		}
		object := e.Key()
		frame = append(append(frame, object[:]...), id[:]...)
		start := len(frame)
		frame, err = pipeline.EncodeQueueEnvelope(append(frame, 0, 0, 0, 0), e)
		if err != nil {
			return nil, err
		}
		binary.BigEndian.PutUint32(frame[start:], uint32(len(frame)-start-4))
	}
	return frame, nil
}

// splitFrame returns a frame's events, whose envelopes share its memory.
func splitFrame(frame []byte) (events []framedEvent, _ error) {
	for len(frame) > 0 {
		if len(frame) < eventHeadSize {
			return nil, errDamagedFrame
		}
		end := eventHeadSize + int(binary.BigEndian.Uint32(frame[2*digestSize:]))
		if end > len(frame) {
			return nil, errDamagedFrame
		}
		e := framedEvent{
			object: pipeline.Digest(frame), id: pipeline.Digest(frame[digestSize:]), envelope: frame[eventHeadSize:end],
		}
		e.namespace = gjson.GetBytes(e.envelope, "namespace").Str
		sameAsLast := len(events) > 0 && e.namespace == events[len(events)-1].namespace
		if !sameAsLast && !pack.ValidNamespace(e.namespace) {
			return nil, errDamagedFrame
		}
		events, frame = append(events, e), frame[end:]
	}
	return events, nil
}

// frameEvents returns events as a frame would have brought them.
func frameEvents(events []pipeline.QueueEnvelope) ([]framedEvent, error) {
	frame, err := appendToFrame(make([]byte, 0, framedSize(events)), events)
	if err != nil {
		return nil, err
	}
	return splitFrame(frame)
}

// packFrame returns frame as it is stored, in buffer's memory if that has room.
func packFrame(buffer, frame []byte) []byte {
	buffer = append(slices.Grow(buffer[:0], 1+s2.MaxEncodedLen(len(frame))), frameVersion)
	return buffer[:1+len(s2.Encode(buffer[1:cap(buffer)], frame))]
}

// unpackFrame returns the events of a stored frame.
func unpackFrame(stored []byte) ([]framedEvent, error) {
	if len(stored) == 0 || stored[0] == 0 {
		return nil, errDamagedFrame
	}
	size, err := s2.DecodedLen(stored[1:])
	if err != nil || size == 0 || size > maxFrame {
		return nil, errDamagedFrame
	}
	frame, err := s2.Decode(nil, stored[1:])
	if err != nil {
		return nil, errDamagedFrame
	}
	if err := pipeline.CheckVersion("the frame", int(stored[0]), frameVersion); err != nil {
		return nil, fmt.Errorf("%w: %w", errLaterFrame, err)
	}
	return splitFrame(frame)
}
