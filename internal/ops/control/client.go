// Package control is the service on sluice.ctl.>, by which operators see and
// steer a whole cluster, and its client.
//
// Any dispatcher answers a request. What only a process itself knows, it
// gathers from all of them on sluice.peer.>. A reply is a JSON object with
// "ok", and with "error" if that is false. A request may name its version in "v".
package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
)

const subjectGroup = "sluice.ctl"

// The operations, each the last part of a subject.
const (
	opStatus        = "status"
	opTail          = "tail"
	opEvents        = "events"
	opEvent         = "event"
	opObject        = "object"
	opLetters       = "dlq.list"
	opLetter        = "dlq.show"
	opReplayLetters = "dlq.replay"
	opDiscard       = "dlq.discard"
	opReplay        = "replay"
	opPause         = "pause"
	opResume        = "resume"
	opErase         = "erase"
	opJob           = "job"
	opDoctor        = "doctor"
)

// patience bounds the work for one request.
const patience = 30 * time.Second

var errNoService = errors.New("no dispatcher answers on sluice.ctl.>: start `dispatch` or `sluice up`")

// The codes of an [Error].
const (
	CodeBadRequest = "400"
	CodeNotFound   = "404"
	CodeFailed     = "500"
)

// An Error is the service's refusal or failure.
type Error struct {
	// Code is as in HTTP, such as [CodeNotFound].
	Code    string
	Message string
}

func (e *Error) Error() string { return e.Message }

// A Client makes requests of the control service. It is safe for concurrent use.
type Client struct{ nc *nats.Conn }

// NewClient returns a Client on nc.
func NewClient(nc *nats.Conn) *Client { return &Client{nc} }

// Ask sends a request that is JSON already, and returns the reply as it came.
func (c *Client) Ask(ctx context.Context, operation string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, patience+time.Second)
	defer cancel()
	m, err := c.nc.RequestWithContext(ctx, subjectGroup+"."+operation, body)
	if errors.Is(err, nats.ErrNoResponders) {
		return nil, errNoService
	} else if err != nil {
		return nil, fmt.Errorf("ask %s.%s: %w", subjectGroup, operation, err)
	}
	if code := m.Header.Get(micro.ErrorCodeHeader); code != "" {
		return nil, &Error{code, m.Header.Get(micro.ErrorHeader)}
	}
	return m.Data, nil
}

func call[Reply any](ctx context.Context, c *Client, operation string, request any) (*Reply, error) {
	data, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	if data, err = c.Ask(ctx, operation, data); err != nil {
		return nil, err
	}
	var reply Reply
	if err := json.Unmarshal(data, &reply); err != nil {
		return nil, fmt.Errorf("read the reply of %s.%s: %w", subjectGroup, operation, err)
	}
	return &reply, nil
}

// Status returns how the cluster is doing.
func (c *Client) Status(ctx context.Context, r StatusRequest) (*Status, error) {
	return call[Status](ctx, c, opStatus, r)
}

// Tail returns the tries since r.Watch was last read. Call it a few times a second.
func (c *Client) Tail(ctx context.Context, r TailRequest) (*Tail, error) {
	return call[Tail](ctx, c, opTail, r)
}

// Events searches the retained events.
func (c *Client) Events(ctx context.Context, r EventsRequest) (*Events, error) {
	return call[Events](ctx, c, opEvents, r)
}

// Event returns one event with its payload.
func (c *Client) Event(ctx context.Context, r ShowRequest) (*EventDetail, error) {
	return call[EventDetail](ctx, c, opEvent, r)
}

// Object returns an object's history.
func (c *Client) Object(ctx context.Context, r ObjectRequest) (*History, error) {
	return call[History](ctx, c, opObject, r)
}

// Letters lists dead letters and their causes.
func (c *Client) Letters(ctx context.Context, r LettersRequest) (*Letters, error) {
	return call[Letters](ctx, c, opLetters, r)
}

// Letter returns one dead letter.
func (c *Client) Letter(ctx context.Context, r ShowRequest) (*LetterDetail, error) {
	return call[LetterDetail](ctx, c, opLetter, r)
}

// ReplayLetters starts to replay dead letters.
func (c *Client) ReplayLetters(ctx context.Context, r ReplayLettersRequest) (*Job, error) {
	return call[Job](ctx, c, opReplayLetters, r)
}

// Discard starts to remove dead letters.
func (c *Client) Discard(ctx context.Context, r DiscardRequest) (*Job, error) {
	return call[Job](ctx, c, opDiscard, r)
}

// Replay starts to run retained events again.
func (c *Client) Replay(ctx context.Context, r ReplayRequest) (*Job, error) {
	return call[Job](ctx, c, opReplay, r)
}

// Erase starts to erase an object or an account.
func (c *Client) Erase(ctx context.Context, r EraseRequest) (*Job, error) {
	return call[Job](ctx, c, opErase, r)
}

// Job returns a job as it is now.
func (c *Client) Job(ctx context.Context, r JobRequest) (*Job, error) {
	return call[Job](ctx, c, opJob, r)
}

// Pause stops runs from starting.
func (c *Client) Pause(ctx context.Context, r PauseRequest) (*Pauses, error) {
	return call[Pauses](ctx, c, opPause, r)
}

// Resume lifts a pause.
func (c *Client) Resume(ctx context.Context, r PauseRequest) (*Pauses, error) {
	return call[Pauses](ctx, c, opResume, r)
}

// Doctor checks the installation.
func (c *Client) Doctor(ctx context.Context) (*Diagnosis, error) {
	return call[Diagnosis](ctx, c, opDoctor, nothing{})
}
