package ops_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/sluice/sluice/internal/ops/api"
)

var badRequests = []struct{ operation, request, want string }{
	{"dlq.discard", ``, "say which"},
	{"dlq.discard", `{}`, "say which"},
	{"dlq.discard", `null`, "say which"},
	{"dlq.discard", `{"flow":"sync"}`, "say which"},
	{"dlq.discard", `{"namespace":"crm","sequences":[]}`, "empty list"},
	{"dlq.discard", `{"namespace":"crm","dry_run":true}`, `unknown field "dry_run"`},
	{"dlq.discard", `{"namespace":"crm"} {"dryRun":true}`, "one JSON object"},
	{"dlq.discard", `{"v":2,"namespace":"crm","except":"sync"}`, "version 2"},
	{"dlq.discard", `{"v":"new","namespace":"crm"}`, "no known format version"},
	{"dlq.discard", `{"v":1}`, "say which"},
	{"dlq.discard", `{"namespace":"*"}`, "not a namespace"},
	{"dlq.replay", `{"namespace":"crm","reason":"tired"}`, "must be one of"},
	{"dlq.replay", `{"namespace":"crm","rate":-1}`, "rate cannot take"},
	{"dlq.replay", `{"namespace":"crm"`, "one JSON object"},
	{"dlq.list", `{"since":"yesterday"}`, "neither a time"},
	{"dlq.list", `{"since":"1h","until":"2d"}`, "until is before since"},
	{"dlq.list", `{"limit":100000}`, "limit is"},
	{"dlq.show", `{"sequence":7}`, "no dead letter 7"},
	{"event", `{"sequence":7}`, "not in the history"},
	{"events", `[]`, "one JSON object"},
	{"object", `{"namespace":"crm","objectKind":"contact","sourceId":42}`, "sourceId cannot take"},
	{"replay", `{"namespace":"crm"}`, "give since"},
	{"replay", `{"namespace":"shop","unrouted":true}`, "no pack"},
	{"erase", `{"namespace":"crm"}`, "say what to erase"},
	{"erase", `{"namespace":"crm","account":"7","objectKind":"contact"}`, "say what to erase"},
	{"pause", `{"namespace":"crm","flow":"snyc"}`, "no flow"},
	{"resume", `{}`, "namespace is required"},
	{"tail", `{"outcome":"fine"}`, "must be one of"},
	{"job", `{"job":"none"}`, "there is no job"},
	{"status", `{"verbose":true}`, "unknown field"},
}

type answer struct {
	OK          *bool
	Error, code string
}

func request(t *testing.T, nc *nats.Conn, operation, body string) (a answer) {
	t.Helper()
	m := ok(nc.Request("sluice.ctl."+operation, []byte(body), 20*time.Second))
	if err := json.Unmarshal(m.Data, &a); err != nil || a.OK == nil || *a.OK != (a.Error == "") {
		t.Fatalf("%s %s: the reply is %s", operation, body, m.Data)
	}
	a.code = m.Header.Get(micro.ErrorCodeHeader)
	return a
}

func TestBadRequestsAreRefusedAndChangeNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.kill(1, changed(1))
	nc := r.Connect(t)
	for _, c := range badRequests {
		if a := request(
			t,
			nc,
			c.operation,
			c.request,
		); !strings.Contains(a.Error, c.want) ||
			!strings.HasPrefix(a.code, "4") {
			t.Errorf("%s %s: got %s %q, want %q", c.operation, c.request, a.code, a.Error, c.want)
		}
	}
	if m := ok(
		nc.Request("sluice.peer.discard", []byte(`{"v":2,"value":{}}`), 20*time.Second),
	); !strings.Contains(
		string(m.Data),
		"version 2",
	) {
		t.Errorf("a newer dispatcher's question got %s", m.Data)
	}
	r.awaitOutcomes(contact("1"), "dead")
	r.awaitLetters(1)
}

func FuzzRequests(f *testing.F) {
	r := newRig(f)
	r.sendMany(3)
	nc := r.Connect(f)
	var info micro.Info
	if err := json.Unmarshal(ok(nc.Request("$SRV.INFO.sluice", nil, 20*time.Second)).Data, &info); err != nil {
		f.Fatal(err)
	}
	operations := make([]string, len(info.Endpoints))
	for i, endpoint := range info.Endpoints {
		operations[i] = strings.TrimPrefix(endpoint.Subject, "sluice.ctl.")
		f.Add(uint8(i), endpoint.Metadata["example"])
		f.Add(uint8(i), `{"before":18446744073709551615,"limit":1,"since":"9999d"}`)
		f.Add(uint8(i), `{"sequence":18446744073709551615}`)
		for _, c := range badRequests {
			if c.operation == operations[i] {
				f.Add(uint8(i), c.request)
			}
		}
	}
	f.Fuzz(func(t *testing.T, operation uint8, body string) {
		if a := request(
			t,
			nc,
			operations[int(operation)%len(operations)],
			body,
		); a.Error != "" && a.code != api.CodeBadRequest &&
			a.code != api.CodeNotFound {
			t.Errorf("the service failed: %s", a.Error)
		}
	})
}
