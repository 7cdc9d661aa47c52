package control

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/sluice/sluice/internal/ops/api"
)

var errNoService = errors.New("no dispatcher answers on sluice.ctl.>: start `dispatch` or `sluice up`")

// A Client is an [api.Asker] that any dispatcher answers. It is safe for concurrent use.
type Client struct{ nc *nats.Conn }

// NewClient returns a Client on nc.
func NewClient(nc *nats.Conn) *Client { return &Client{nc} }

// Ask sends a request that is JSON already, and returns the reply as it came.
func (c *Client) Ask(ctx context.Context, operation string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, api.Timeout+time.Second)
	defer cancel()
	m, err := c.nc.RequestWithContext(ctx, subjectGroup+"."+operation, body)
	if errors.Is(err, nats.ErrNoResponders) {
		return nil, errNoService
	}
	if err != nil {
		return nil, fmt.Errorf("ask %s.%s: %w", subjectGroup, operation, err)
	}
	if code := m.Header.Get(micro.ErrorCodeHeader); code != "" {
		return nil, &api.Error{Code: code, Message: m.Header.Get(micro.ErrorHeader)}
	}
	return m.Data, nil
}
