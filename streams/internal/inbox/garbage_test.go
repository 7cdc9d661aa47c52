package inbox

import (
	"bufio"
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/sluice/sluice/streams/internal/layout"
	"github.com/sluice/sluice/streams/internal/storetest"
)

// A rawProducer speaks NATS's protocol itself, since the client would refuse much of what a server stores.
type rawProducer struct {
	conn    net.Conn
	replies *bufio.Reader
}

func dialRaw(t testing.TB, r *rig) rawProducer {
	conn := must(new(net.Dialer).DialContext(t.Context(), "tcp", r.Client.Conn().ConnectedAddr()))
	t.Cleanup(func() { _ = conn.Close() })
	must(fmt.Fprint(conn, `CONNECT {"verbose":false,"headers":true}`+"\r\nSUB answer 1\r\n"))
	return rawProducer{conn, bufio.NewReader(conn)}
}

// publish returns once the server has stored the message or refused it.
func (p rawProducer) publish(subject, header string, body []byte) {
	const format = "HPUB %s %d %d\r\n%s%s\r\n"
	must(fmt.Fprintf(p.conn, format, subject, len(header), len(header)+len(body), header, body))
	// A stream takes its messages in order, so its answer to the next says that it has.
	const refused = "NATS/1.0\r\nNats-Expected-Stream: none\r\n\r\n"
	must(fmt.Fprintf(p.conn, format, layout.FrameSubject+" answer", len(refused), len(refused), refused, ""))
	for line := ""; !strings.Contains(line, `"error"`); {
		line = must(p.replies.ReadString('\n'))
		if strings.HasPrefix(line, "PING") {
			must(fmt.Fprint(p.conn, "PONG\r\n"))
		}
	}
}

func newLargePayloadRig(t testing.TB) *rig {
	nc := storetest.ConnectLimited(t, func(o *natsserver.Options) { o.MaxPayload = 64 << 20 })
	return rigOn(t, storetest.NewOn(t, nc, layout.Layout{}))
}

var (
	oddSubjects = []string{
		"sluice.frame", "sluice.in.crm", "sluice.in.crm.changed", "sluice.in.nobody", "sluice.in.*", "sluice.in.>",
		"sluice.in.crm.*.>", "sluice.in.CRM", "sluice.in.\xff\x00.\x80", "sluice.in.(garbage)",
		"sluice.in." + strings.Repeat("n", 3900), "sluice.in.crm." + strings.Repeat("k.", 1900) + "k",
	}
	oddHeaders = []string{
		"NATS/1.0\r\n\r\n", "NATS/1.0 100 Idle Heartbeat\r\n\r\n", "NATS/1.0 404\r\n\r\n",
		"NATS/1.0 409 Consumer Deleted\r\n\r\n",
		"NATS/1.0 1\r\n\r\n", "HTTP/1.1 200 OK\r\n\r\n", "x",
		"NATS/1.0\r\nno colon\r\n\r\n", "NATS/1.0\r\nA: b", "\xff\x00\r\n",
	}
	oddFields = []string{
		"Status: active", "Status: 503", "Status: 408\r\nNats-Pending-Messages: x", "Nats-Rollup: all", "Nats-TTL: 1s",
		"Nats-Expected-Stream: SLUICE_INBOX", "Nats-Expected-Last-Sequence: 1",
		"Nats-Expected-Last-Subject-Sequence: 0",
		"Nats-Batch-Id: a\r\nNats-Batch-Sequence: 1\r\nNats-Batch-Commit: 1",
		"Nats-Batch-Id: b\r\nNats-Batch-Sequence: 1",
		"Nats-Sequence: 1\r\nNats-Last-Sequence: x", "Nats-Stream-Source: SLUICE_KEPT 1", "Nats-Pin-Id: x",
		"Sluice-Blob: missing", "Sluice-Blob: " + strings.Repeat("b", 60_000), "Sluice-Blob: > *",
		"Sluice-Frame: crm 400000000", "Sluice-Frame: crm -1", "Sluice-Frame: > 1",
		"traceparent: " + strings.Repeat("\xff", 55),
	}
)

// oddBody returns one that makes exactly one event, wherever it is sent.
func oddBody(random *rand.Rand, n int) []byte {
	bodies := [][]byte{
		nil, {0}, {frameVersion}, {frameVersion + 1, 0xff}, []byte("\xff\xfe"), []byte("null"),
		bytes.Repeat([]byte("["), 100_000),
		fmt.Appendf(nil, `{"type":"changed","id":%d}`, n),
		fmt.Appendf(nil, `{"objectKind":"contact","sourceId":%d,"payload":1}`, n),
		[]byte(`{"v":2,"payload":1}`),
		packFrame(nil, make([]byte, 100)),
		packFrame(nil, must(appendToFrame(nil, numbered("shop", n, 1)))),
		packFrame(nil, must(appendToFrame(nil, numbered("a.>", n, 1)))),
	}
	return bodies[random.IntN(len(bodies))]
}

func TestWhateverAServerStoresBecomesAnEvent(t *testing.T) {
	t.Parallel()
	r := newLargePayloadRig(t)
	producer := dialRaw(t, r)
	random := rand.New(rand.NewPCG(7, 8))
	r.read()
	for n := range 600 {
		r.crmUnreadable.Store(n >= 300) // so that messages are also fetched again
		header := "NATS/1.0\r\n" + oddFields[random.IntN(len(oddFields))] + "\r\n\r\n"
		if random.IntN(3) == 0 {
			header = oddHeaders[random.IntN(len(oddHeaders))]
		}
		producer.publish(oddSubjects[random.IntN(len(oddSubjects))], header, oddBody(random, n))
	}
	r.crmUnreadable.Store(false)
	r.awaitUnread(0)
	stored := r.Info(layout.Inbox).State.LastSeq
	if events := len(r.events()); stored < 300 || uint64(events) != stored {
		t.Errorf("%d stored messages made %d events", stored, events)
	}
}

func TestAMessageOfAnySizeIsMovedOrRefused(t *testing.T) {
	t.Parallel()
	r := newLargePayloadRig(t)
	most := int(r.Info(layout.Inbox).Config.MaxMsgSize)
	tooLarge := make([]byte, r.Client.Conn().MaxPayload())
	if _, err := r.Client.JetStream().Publish(t.Context(), layout.ProducerPrefix+"crm", tooLarge); err == nil {
		t.Fatal("a message that the server cannot send back was stored")
	}
	r.produce("crm", 0, 1, 8<<20)
	r.produce("crm", 1, 1, most-100) // which is past the lane's share, and so is fetched again
	r.produce("crm", 2, 1, 0)
	r.read()
	r.awaitUnread(0)
	r.checkNumbered("crm", 3)
}

func FuzzInputLeavesTheInbox(f *testing.F) {
	for i, field := range oddFields[:4] {
		f.Add(uint8(i), "NATS/1.0\r\n"+field+"\r\n\r\n", []byte(`{"type":"changed","id":1}`))
	}
	r := newLargePayloadRig(f)
	producer := dialRaw(f, r)
	r.read()
	sent := 0
	f.Fuzz(func(t *testing.T, subject uint8, header string, body []byte) {
		producer.publish(oddSubjects[int(subject)%len(oddSubjects)], header, body)
		// It is in the namespace that a stuck message would hold up.
		marker := numbered("crm", -1-sent, 1)
		sent++
		if err := r.writer.Append(t.Context(), marker); err != nil {
			t.Fatal(err)
		}
		partition := layout.Subject(layout.EventPrefix, r.Layout.PartitionOf(marker[0].Key()))
		storetest.Eventually(t, "the next event is stored", func() bool {
			last, err := r.Client.Stream(layout.Events).Last(t.Context(), partition)
			return err == nil && bytes.Contains(last.Data, []byte(marker[0].ID))
		})
		if r.troubled("") && !r.troubled(errLaterFrame.Error()) {
			t.Fatal(r.Loops.Troubles())
		}
	})
}
