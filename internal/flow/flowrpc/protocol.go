// Package flowrpc carries flow runs over NATS, between a dispatcher's [Client]
// and a flowrunner's [Server] or any service that speaks the same protocol.
//
// A run is one request on sluice.flow.<namespace>.<flow>, and one reply with
// its outcome. While a run lasts, the runner sends requests with the outcome
// "running" to the same reply subject, and the dispatcher answers whether the
// run is still wanted, and whether it should stop after its present step. So
// each side also finds out when the other has gone.
package flowrpc

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/pipeline"
)

const (
	version = 1

	flowPrefix = "sluice.flow."
	runPrefix  = "sluice.run."
	queueGroup = "sluice"

	// insistHeader tells a full Server to queue a run, and not to answer busy.
	insistHeader = "Sluice-Insist"
	// confirmHeader tells a Server to send a heartbeat before it begins.
	confirmHeader = "Sluice-Confirm"
)

// timing is the protocol's clock, which tests speed up.
type timing struct {
	heartbeat time.Duration
	// lease is how long a run may go on unrenewed. It ends well before another
	// dispatcher can take the run's partition over.
	lease time.Duration
	// silence is how long a dispatcher waits to hear from a runner.
	silence time.Duration
}

var defaultTiming = timing{heartbeat: 500 * time.Millisecond, lease: 5 * time.Second, silence: 10 * time.Second}

// A Flow names a flow of one pack.
type Flow struct{ Namespace, Name string }

// Subject returns where the flow is invoked.
func (f Flow) Subject() string { return flowPrefix + f.Namespace + "." + f.Name }

// encodeRequest is written by hand, since encoding/json would scan and
// rewrite each payload.
func encodeRequest(inv *pipeline.Invocation, now time.Time) (_ []byte, err error) {
	size := 256 + len(inv.Record) + len(inv.Progress)
	for i := range inv.Events {
		size += 512 + len(inv.Events[i].Payload)
	}
	data := strconv.AppendInt(append(make([]byte, 0, size), `{"v":`...), version, 10)
	data = gjson.AppendJSONString(append(data, `,"namespace":`...), inv.Namespace)
	data = gjson.AppendJSONString(append(data, `,"flow":`...), inv.Flow)
	if inv.KeyFlow != "" {
		data = gjson.AppendJSONString(append(data, `,"keyFlow":`...), inv.KeyFlow)
	}
	data = gjson.AppendJSONString(append(data, `,"idempotencyKey":`...), inv.IdempotencyKey(""))
	data = strconv.AppendInt(append(data, `,"attempt":`...), int64(inv.Attempt), 10)
	data = strconv.AppendInt(append(data, `,"sentAt":`...), now.UnixMilli(), 10)
	if len(inv.Record) > 0 {
		data = append(append(data, `,"record":`...), inv.Record...)
	}
	if len(inv.Progress) > 0 {
		data = append(append(data, `,"progress":`...), inv.Progress...)
	}
	if inv.Trace != "" {
		data = gjson.AppendJSONString(append(data, `,"trace":`...), inv.Trace)
	}
	data = append(data, `,"coalesced":[`...)
	for i, e := range inv.Events {
		switch {
		case i == len(inv.Events)-1:
			data = append(data, `],"event":`...)
		case i > 0:
			data = append(data, ',')
		}
		e.Replay = nil // the Worker has already unpacked it into inv
		data, err = pipeline.EncodeQueueEnvelope(data, &e)
		if err != nil {
			return nil, err
		}
	}
	return append(data, '}'), nil
}

var errRequestVersion = errors.New("the flowrunner cannot read the request")

// decodeRequest returns an invocation that shares data's memory.
func decodeRequest(data []byte) (inv *pipeline.Invocation, sentAt time.Time, err error) {
	if !gjson.ValidBytes(data) {
		return nil, sentAt, errors.New("the request is not JSON")
	}
	inv = &pipeline.Invocation{}
	var got int
	var events [][]byte
	var newest []byte
	gjson.ParseBytes(data).ForEach(func(key, value gjson.Result) bool {
		raw := data[value.Index : value.Index+len(value.Raw)]
		switch key.Str {
		case "v":
			got = int(value.Int())
		case "namespace":
			inv.Namespace = value.Str
		case "flow":
			inv.Flow = value.Str
		case "keyFlow":
			inv.KeyFlow = value.Str
		case "attempt":
			inv.Attempt = int(value.Int())
		case "sentAt":
			sentAt = time.UnixMilli(value.Int())
		case "record":
			inv.Record = raw
		case "progress":
			inv.Progress = raw
		case "trace":
			inv.Trace = value.Str
		case "coalesced":
			for _, event := range value.Array() {
				events = append(events, []byte(event.Raw))
			}
		case "event":
			newest = raw
		}
		return true
	})
	if err := pipeline.CheckVersion("it", got, version); err != nil {
		return nil, sentAt, fmt.Errorf("%w: %w", errRequestVersion, err)
	}
	inv.Events = make([]pipeline.QueueEnvelope, len(events)+1)
	for i, event := range append(events, newest) {
		inv.Events[i], err = pipeline.DecodeQueueEnvelope(event)
		if err != nil {
			return nil, sentAt, err
		}
	}
	return inv, sentAt, nil
}

// An outcome is what a runner says of a run.
type outcome string

const (
	outcomeDone  outcome = "done"
	outcomeRetry outcome = "retry"
	outcomeWait  outcome = "wait"
	outcomeFail  outcome = "fail"
	// outcomeRunning is a heartbeat.
	outcomeRunning outcome = "running"
	// outcomeBusy asks the dispatcher to try its luck with another runner.
	outcomeBusy outcome = "busy"
)

// A reply is a message from a runner. All but its outcome is optional.
type reply struct {
	Version       int     `json:"v"`
	Outcome       outcome `json:"outcome"`
	Reason        string  `json:"reason,omitempty"`
	Seconds       float64 `json:"seconds,omitempty"`
	AtMostSeconds float64 `json:"atMostSeconds,omitempty"`
	Shared        bool    `json:"shared,omitempty"`
	// Fault says that a wait is not one that the flow asked for.
	Fault    bool              `json:"fault,omitempty"`
	Down     string            `json:"down,omitempty"`
	Progress pipeline.Progress `json:"progress,omitempty"`
}

// The fixed messages.
var (
	doneReply     = []byte(`{"v":1,"outcome":"done"}`)
	runningReply  = []byte(`{"v":1,"outcome":"running"}`)
	busyReply     = []byte(`{"v":1,"outcome":"busy"}`)
	renewed       = []byte(`{"v":1,"renewed":true}`)
	renewedToStop = []byte(`{"v":1,"renewed":true,"stop":true}`)
	notRenewed    = []byte(`{"v":1,"renewed":false}`)
)

// encodeReply turns the results of Invoke into a message.
func encodeReply(progress pipeline.Progress, failure error) []byte {
	if failure == nil {
		return doneReply
	}
	r := reply{Version: version, Outcome: outcomeRetry, Reason: failure.Error(), Progress: progress}
	if _, ok := errors.AsType[*pipeline.GiveUpError](failure); ok {
		r.Outcome = outcomeFail
	} else if wait, ok := errors.AsType[*pipeline.WaitError](failure); ok {
		r.Outcome, r.Reason, r.Shared, r.Fault = outcomeWait, wait.Reason, wait.Shared, !wait.Planned
		r.Seconds, r.AtMostSeconds = wait.For.Seconds(), wait.AtMost.Seconds()
	}
	if down, ok := errors.AsType[*pipeline.DownError](failure); ok {
		r.Down = down.Destination
	}
	data, err := json.Marshal(r)
	if err != nil { // only the progress can be at fault, and a run can do without
		return encodeReply(nil, failure)
	}
	return data
}

// decodeReply gives a message that cannot be read the outcome retry, so that
// the cause reaches the operator.
func decodeReply(data []byte) reply {
	r := reply{Version: version, Outcome: outcomeDone}
	if string(data) == string(doneReply) {
		return r
	}
	r.Outcome = ""
	err := json.Unmarshal(data, &r)
	if versionErr := pipeline.CheckVersion("the flow's reply", r.Version, version); versionErr != nil {
		return reply{Outcome: outcomeRetry, Reason: versionErr.Error()}
	}
	if err != nil {
		return reply{Outcome: outcomeRetry, Reason: `the flow's reply is not like {"outcome":"done"}: ` + err.Error()}
	}
	return r
}

const (
	maxReason      = 16 << 10
	maxDestination = 300
	maxWait        = 30 * 24 * time.Hour
)

// err turns a final reply back into the error of Invoke.
func (r reply) err() error {
	if r.Outcome == outcomeDone {
		return nil
	}
	reason := cmp.Or(r.Reason[:min(len(r.Reason), maxReason)], "the flow answered "+string(r.Outcome))
	switch r.Outcome {
	case outcomeRetry, outcomeBusy:
		return r.markDown(errors.New(reason))
	case outcomeFail:
		return pipeline.GiveUp(errors.New(reason))
	case outcomeWait:
		return r.markDown(&pipeline.WaitError{
			Reason: reason, For: duration(r.Seconds), AtMost: duration(r.AtMostSeconds),
			Shared: r.Shared, Planned: !r.Fault,
		})
	default:
		return fmt.Errorf("the flow's reply has the outcome %.40q; want done, retry, wait or fail", r.Outcome)
	}
}

// markDown lays err to the destination that r says is down, if there is one.
func (r reply) markDown(err error) error {
	if r.Down == "" {
		return err
	}
	return &pipeline.DownError{Destination: r.Down[:min(len(r.Down), maxDestination)], Err: err}
}

func duration(seconds float64) time.Duration {
	return time.Duration(min(max(seconds, 0), maxWait.Seconds()) * float64(time.Second))
}
