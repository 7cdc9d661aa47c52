package inbox

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/sluice/sluice/pipeline"
)

// A frame is many envelopes in one inbox message, and so in one flush: for each
// event its object's key, its id, its envelope's length and its envelope. The
// reader need not decode the JSON.
//
// It is stored as a version byte and an S2 block. A vendor's events are much
// alike, and compressing them costs less than writing and reading them whole.
const frameVersion = 1

// maxFrame is past what any body makes, so that damage cannot ask for more memory.
const maxFrame = 512 << 20

var errDamagedFrame = errors.New("the frame is damaged")

// A framedEvent is an event that is ready to be stored.
type framedEvent struct {
	object, id pipeline.Digest
	envelope   []byte
}

const (
	digestSize    = len(pipeline.Digest{})
	eventHeadSize = 2*digestSize + 4
)

// appendToFrame adds e to frame.
func appendToFrame(frame []byte, e *pipeline.QueueEnvelope) ([]byte, error) {
	var id pipeline.Digest
	if err := id.UnmarshalText([]byte(e.ID)); err != nil {
		return nil, err
	}
	object := e.Key()
	frame = append(append(frame, object[:]...), id[:]...)
	start := len(frame)
	frame, err := pipeline.EncodeQueueEnvelope(append(frame, 0, 0, 0, 0), e)
	if err == nil {
		binary.BigEndian.PutUint32(frame[start:], uint32(len(frame)-start-4))
	}
	return frame, err
}

// packFrame returns frame as it is stored, in buffer's memory if that has room.
func packFrame(buffer, frame []byte) []byte {
	buffer = append(slices.Grow(buffer[:0], 1+s2.MaxEncodedLen(len(frame))), frameVersion)
	return buffer[:1+len(s2.Encode(buffer[1:cap(buffer)], frame))]
}

// unpackFrame is the reverse of packFrame, and appends to buffer.
func unpackFrame(buffer, stored []byte) ([]byte, error) {
	if len(stored) == 0 {
		return nil, errDamagedFrame
	}
	if err := pipeline.CheckVersion("the frame", int(stored[0]), frameVersion); err != nil {
		return nil, err
	}
	size, err := s2.DecodedLen(stored[1:])
	if err != nil || size > maxFrame {
		return nil, errDamagedFrame
	}
	start := len(buffer)
	buffer = slices.Grow(buffer, size)[:start+size]
	if _, err := s2.Decode(buffer[start:], stored[1:]); err != nil {
		return nil, errDamagedFrame
	}
	return buffer, nil
}

// splitFrame appends a frame's events, whose envelopes share its memory.
func splitFrame(events []framedEvent, frame []byte) ([]framedEvent, error) {
	for len(frame) > 0 {
		if len(frame) < eventHeadSize {
			return nil, errDamagedFrame
		}
		end := eventHeadSize + int(binary.BigEndian.Uint32(frame[2*digestSize:]))
		if end > len(frame) {
			return nil, errDamagedFrame
		}
		events = append(events, framedEvent{pipeline.Digest(frame), pipeline.Digest(frame[digestSize:]), frame[eventHeadSize:end]})
		frame = frame[end:]
	}
	return events, nil
}
