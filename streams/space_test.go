package streams

import (
	"bytes"
	"net"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/streams/internal/layout"
)

// A divertingConn sends the requests for a consumer's info to the subjects under "unanswered".
type divertingConn struct{ net.Conn }

func (divertingConn) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address) //nolint:noctx // the interface has no context
	return divertingConn{conn}, err
}

func (c divertingConn) Write(data []byte) (int, error) {
	_, err := c.Conn.Write(bytes.ReplaceAll(data, []byte("$JS.API.CONSUMER.INFO"), []byte("unanswered")))
	return len(data), err
}

// No server answers for a consumer that is electing its leader.
func TestSpaceIsMeasuredWhileTheInboxsConsumerIsSilent(t *testing.T) {
	t.Parallel()
	s := newStore(t, Layout{})
	must(s.client.JetStream().Publish(t.Context(), layout.FrameSubject, nil))
	nc := must(nats.Connect(s.Conn().ConnectedUrl(), nats.SetCustomDialer(divertingConn{})))
	defer nc.Close()
	unanswered := must(nc.SubscribeSync("unanswered.>"))

	space, err := must(Open(t.Context(), nc, s.log)).Space(t.Context())
	if asked, _, _ := unanswered.Pending(); err != nil || space.Inbox != 1 || asked != 1 {
		t.Errorf("got %+v, %v after %d unanswered requests", space, err, asked)
	}
}
