package flowrpc

import "time"

// Silence is how long a hurried Client waits for a runner.
const Silence = 1500 * time.Millisecond

var hurried = timing{heartbeat: 100 * time.Millisecond, lease: Silence / 2, silence: Silence}

// Hurry speeds up the protocol's clock. Call it before the first run.
func (c *Client) Hurry() *Client { c.timing = hurried; return c }

// Hurry speeds up the protocol's clock. Call it before Serve.
func (s *Server) Hurry() *Server { s.timing = hurried; return s }
