package jet

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// ErrGone says that a message, such as an event or a dead letter, is not in the store.
var ErrGone = errors.New("no such message")

// outageCodes are a cluster's answers while it waits for its members or
// elects leaders: no suitable peers, temporarily unavailable, stream offline.
var outageCodes = []jetstream.ErrorCode{10005, 10008, 10118}

var outageErrors = []error{
	nats.ErrNoServers, nats.ErrReconnectBufExceeded, nats.ErrDisconnected, nats.ErrTimeout, nats.ErrNoResponders,
	jetstream.ErrNoStreamResponse, context.DeadlineExceeded, io.EOF,
}

// IsOutage reports whether err is what NATS gives while it is down or has no
// leader, so that the same call may work later.
func IsOutage(err error) bool {
	if netErr, ok := errors.AsType[*net.OpError](err); ok {
		return netErr.Op == "dial" || netErr.Timeout()
	}
	return slices.ContainsFunc(outageErrors, func(outage error) bool { return errors.Is(err, outage) }) ||
		slices.ContainsFunc(outageCodes, func(code jetstream.ErrorCode) bool {
			// Watches go through the client's older API, which has errors of its own.
			return IsAPIError(err, code) || errors.Is(err, &nats.APIError{ErrorCode: nats.ErrorCode(code)})
		})
}

// The server's error codes that nats.go has no name for.
const (
	CodeNoStorage     jetstream.ErrorCode = 10047
	codeWrongLastR1   jetstream.ErrorCode = 10071
	codeWrongLastRaft jetstream.ErrorCode = 10164
	codeNoMessage     jetstream.ErrorCode = 10037
)

// IsAPIError reports whether err is the server's refusal with a code.
func IsAPIError(err error, code jetstream.ErrorCode) bool {
	apiErr, ok := errors.AsType[*jetstream.APIError](err)
	return ok && apiErr.ErrorCode == code
}

// IsConflict reports whether a compare-and-swap lost.
func IsConflict(err error) bool {
	return IsAPIError(err, codeWrongLastR1) || IsAPIError(err, codeWrongLastRaft)
}
