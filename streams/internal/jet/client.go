// Package jet is JetStream as the rest of the store needs it: messages of any
// size, batches, reads that the leader vouches for, scans and followers that
// skip nothing. It knows no format of Sluice's.
package jet

import (
	"context"
	"encoding/json"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

const (
	// RequestTimeout bounds one exchange with the server.
	RequestTimeout = 5 * time.Second
	// RetryPause separates tries of an exchange with the server.
	RetryPause = 100 * time.Millisecond
)

// A Client is JetStream on one connection. It is safe for concurrent use.
type Client struct {
	js jetstream.JetStream
	// batchLimit is at most MaxBatch, and falls whenever the server finds a batch too long.
	batchLimit atomic.Int64
}

// New returns a Client. It makes no request.
func New(nc *nats.Conn) (*Client, error) {
	js, err := jetstream.New(nc)
	c := &Client{js: js}
	c.batchLimit.Store(MaxBatch)
	return c, err
}

// Conn returns the connection.
func (c *Client) Conn() *nats.Conn { return c.js.Conn() }

// JetStream returns nats.go's interface to the same server.
func (c *Client) JetStream() jetstream.JetStream { return c.js }

// Stream returns a handle. It makes no request.
func (c *Client) Stream(name string) Stream { return Stream{client: c, name: name} }

// Call makes one request of the JetStream API. It spares the hot and the
// frequent paths the stream lookup that nats.go's handles begin with.
func (c *Client) Call(ctx context.Context, operation string, request, reply any) error {
	var body []byte
	if request != nil {
		var err error
		if body, err = json.Marshal(request); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	m, err := c.Conn().RequestWithContext(ctx, jetstream.DefaultAPIPrefix+operation, body)
	if err != nil {
		return err
	}
	var failure struct{ Error *jetstream.APIError }
	if err := json.Unmarshal(m.Data, &failure); err != nil {
		return err
	}
	if failure.Error != nil {
		return failure.Error
	}
	if reply == nil {
		return nil
	}
	return json.Unmarshal(m.Data, reply)
}

// inFlight is how many requests for single messages overlap.
const inFlight = 16

// Overlap calls request for each index below n, several at a time.
func Overlap(n int, request func(i int) error) error {
	var group errgroup.Group
	for first := range min(n, inFlight) {
		group.Go(func() (err error) {
			for i := first; i < n && err == nil; i += inFlight {
				err = request(i)
			}
			return err
		})
	}
	return group.Wait()
}
