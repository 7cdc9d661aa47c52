// Package inbox stores accepted input in frames, and moves it on to the events.
package inbox

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/loop"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/layout"
)

const (
	inboxConsumer = "reader"
	// envelopeRoom is a guess at an envelope's size beyond its payload.
	envelopeRoom         = 320
	maxSpares            = 4
	minGather, gatherFor = 4, time.Millisecond
)

var errInboxClosed = errors.New("shutting down")

// An Inbox is the [intake.Inbox] on JetStream. It packs all the events that
// are waiting into one frame, so that they share one flush.
type Inbox struct {
	stream, events, blobs jet.Stream
	layout                layout.Layout
	loops                 *loop.Monitor

	filled   chan struct{}
	last     atomic.Uint64 // the newest frame's sequence
	slowdown atomic.Int64
	// waiting counts the requests for the next flush, and lastSizes those of the two before.
	waiting   atomic.Int64
	lastSizes [2]int64
	packed    []byte

	mu     sync.Mutex
	frames []*openFrame
	spares [][]byte
	closed bool
}

type openFrame struct {
	data   []byte
	stored chan struct{}
	err    error
}

// New returns the inbox. Append works while its Run does.
func New(client *jet.Client, shape layout.Layout, loops *loop.Monitor) *Inbox {
	return &Inbox{
		stream: client.Stream(layout.Inbox), events: client.Stream(layout.Events), blobs: client.Stream(layout.Blobs),
		layout: shape, loops: loops, filled: make(chan struct{}, 1),
	}
}

// Append implements [intake.Inbox].
func (in *Inbox) Append(ctx context.Context, events []pipeline.QueueEnvelope) error {
	size := 0
	for i := range events {
		size += len(events[i].Payload) + envelopeRoom
	}
	if size > jet.MaxInline {
		return in.appendLarge(ctx, events, size)
	}
	frame, err := in.add(events, size)
	if err != nil {
		return err
	}
	concur.Offer(in.filled, struct{}{})
	<-frame.stored // each write has a time limit of its own
	return frame.err
}

func (in *Inbox) add(events []pipeline.QueueEnvelope, size int) (*openFrame, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closed {
		return nil, errInboxClosed
	}
	if n := len(in.frames); n == 0 || len(in.frames[n-1].data)+size > jet.MaxInline {
		frame := &openFrame{stored: make(chan struct{})}
		if last := len(in.spares) - 1; last >= 0 {
			frame.data, in.spares = in.spares[last], in.spares[:last]
		}
		in.frames = append(in.frames, frame)
	}
	frame := in.frames[len(in.frames)-1]
	data, err := appendAll(frame.data, events)
	if err == nil {
		frame.data = data
		in.waiting.Add(1)
	}
	return frame, err
}

func appendAll(frame []byte, events []pipeline.QueueEnvelope) (_ []byte, err error) {
	for i := 0; i < len(events) && err == nil; i++ {
		frame, err = appendToFrame(frame, &events[i])
	}
	return frame, err
}

// appendLarge writes a frame of its own, so that small ones need not wait for it.
func (in *Inbox) appendLarge(ctx context.Context, events []pipeline.QueueEnvelope, size int) error {
	// The object store has no cap, since waiting work and dead letters must
	// always fit. So new input stops short.
	blobs, err := in.blobs.Info(ctx)
	if err != nil {
		return err
	}
	if blobs.State.Bytes > uint64(in.layout.MaxStore-in.layout.InboxBytes()) {
		return errors.New("the store has no room for large bodies")
	}
	frame, err := appendAll(make([]byte, 0, size), events)
	if err != nil {
		return err
	}
	concur.Sleep(ctx, time.Duration(in.slowdown.Load()))
	return in.write(ctx, packFrame(nil, frame))
}

func (in *Inbox) write(ctx context.Context, frame []byte) error {
	ack, err := in.stream.Publish(ctx, &nats.Msg{Subject: layout.FrameSubject, Data: frame})
	if err != nil {
		return fmt.Errorf("write to the inbox: %w", err)
	}
	in.last.Store(ack.Sequence)
	return nil
}

// Run writes frames until ctx ends.
func (in *Inbox) Run(ctx context.Context) {
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { in.watchLag(ctx) })
	for !in.closed { // only flush sets it
		select {
		case <-in.filled:
			in.gather(ctx)
		case <-ctx.Done():
		}
		in.flush(ctx)
	}
}

// gather lets a frame fill to the usual size, if that takes only a moment.
// Senders that wait for their answers would otherwise fall into one crowd and
// a few stragglers, and leave the processors idle during the crowd's flush.
func (in *Inbox) gather(ctx context.Context) {
	if slowdown := time.Duration(in.slowdown.Load()); slowdown > 0 {
		concur.Sleep(ctx, slowdown)
		return
	}
	usual := (in.lastSizes[0] + in.lastSizes[1]) * 4 / 10
	if usual < minGather {
		return
	}
	for patience := time.After(gatherFor); in.waiting.Load() < usual; {
		select {
		case <-in.filled:
		case <-patience:
			return
		}
	}
}

func (in *Inbox) flush(ctx context.Context) {
	in.mu.Lock()
	frames := in.frames
	in.frames, in.closed = nil, ctx.Err() != nil
	if requests := in.waiting.Swap(0); requests > 0 {
		in.lastSizes = [2]int64{requests, in.lastSizes[0]}
	}
	in.mu.Unlock()

	var err error
	for _, frame := range frames {
		if err == nil { // else its senders would sit out one time limit after another
			in.packed = packFrame(in.packed, frame.data)
			err = in.write(ctx, in.packed)
		}
		frame.err = err
		close(frame.stored)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, frame := range frames[:min(len(frames), maxSpares-len(in.spares))] {
		in.spares = append(in.spares, frame.data[:0])
	}
}
