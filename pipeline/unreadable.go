package pipeline

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/intake/mapping"
	"github.com/sluice/sluice/internal/pack"
)

// unknownNamespace takes the dead letters that name no usable namespace.
const unknownNamespace = "unknown"

// Envelope decodes the event. What cannot be decoded, or has no object,
// becomes an envelope with a Fault, so that it takes the usual way to the
// dead letters.
func (event Event) Envelope() *QueueEnvelope {
	e, err := DecodeQueueEnvelope(event.Data)
	switch {
	case err != nil:
		e = Unreadable(DigestOf(strconv.FormatUint(event.Sequence, 10)).String(), e.Namespace, event.Data, err, time.Now())
	case !pack.ValidNamespace(e.Namespace):
		e.Namespace, e.Fault = unknownNamespace, strconv.Quote(e.Namespace)+" is not a namespace"
	case !e.Unmapped && (e.ObjectKind == "" || e.SourceID == ""):
		e.Fault = cmp.Or(e.Fault, "the envelope lacks objectKind or sourceId")
	}
	return &e
}

// Unreadable returns an envelope that is dead for the given cause. Its payload
// is data itself if that is JSON, and else data as a string.
func Unreadable(id, namespace string, data []byte, cause error, now time.Time) QueueEnvelope {
	e := QueueEnvelope{ID: id, Namespace: strings.Clone(namespace), ReceivedAt: now, Fault: cause.Error()}
	if !pack.ValidNamespace(namespace) {
		e.Namespace = unknownNamespace
	}
	// The mapper's check bounds the nesting, which a dead letter must be able to hold.
	_, unfit := (&mapping.View{Request: mapping.Request{Body: data}}).JSON()
	switch {
	case !utf8.Valid(data):
		e.Fault += " (the payload is its bytes in base64)"
		e.Payload = gjson.AppendJSONString(nil, base64.StdEncoding.EncodeToString(data))
	case unfit == nil && json.Valid(data):
		e.Payload = data
	default:
		e.Payload = gjson.AppendJSONString(nil, string(data))
	}
	return e
}
