package webhook

import (
	"errors"
	"io"
	"net"
	"time"
)

const lingerFor = time.Second

// A lingeringConn lets a sender that is still uploading read its refusal.
// Closing a socket with unread data would reset it, and wipe out the answer.
type lingeringConn struct {
	*net.TCPConn
	linger bool
}

func (c *lingeringConn) Close() error {
	if c.linger {
		c.drain()
	}
	return c.TCPConn.Close()
}

// drain ends the answer, and reads on until either side has had enough.
func (c *lingeringConn) drain() {
	if err := errors.Join(c.CloseWrite(), c.SetReadDeadline(time.Now().Add(lingerFor))); err == nil {
		_, _ = io.Copy(io.Discard, c.TCPConn)
	}
}

type lingeringListener struct{ net.Listener }

func (l lingeringListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if tcp, ok := conn.(*net.TCPConn); ok {
		conn = &lingeringConn{TCPConn: tcp}
	}
	return conn, err
}
