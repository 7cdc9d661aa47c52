package jet_test

import (
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/streams/internal/jet"
	"github.com/sluice/sluice/streams/internal/storetest"
)

// A real replica answers for its leader only once it has run for 10 s, so this plays the cluster.
func TestInfoIsNeverThatOfAReplicaThatIsBehind(t *testing.T) {
	nc := storetest.ConnectLimited(t, func(o *natsserver.Options) { o.JetStream = false })
	answers := make(chan string, 3)
	answers <- `{"state":{"last_seq":3},"cluster":{"raft_group":"g"}}`
	answers <- `{"state":{"last_seq":5},"cluster":{"raft_group":"g","leader":"b"}}`
	answers <- `{"state":{"last_seq":9},"cluster":{"raft_group":"g","leader_since":"2027-01-02T09:30:00Z"}}`
	must(nc.Subscribe("$JS.API.STREAM.INFO.S", func(m *nats.Msg) { _ = m.Respond([]byte(<-answers)) }))

	if got := must(must(jet.New(nc)).Stream("S").Info(t.Context())).State.LastSeq; got != 9 {
		t.Errorf("the last sequence is %d, and the leader's is 9", got)
	}
}
