package webhook

import (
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
	if c.linger && c.CloseWrite() == nil && c.SetReadDeadline(time.Now().Add(lingerFor)) == nil {
		_, _ = io.Copy(io.Discard, c.TCPConn) // until either side has had enough
	}
	return c.TCPConn.Close()
}

type lingeringListener struct{ net.Listener }

func (l lingeringListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if tcp, ok := conn.(*net.TCPConn); ok {
		conn = &lingeringConn{TCPConn: tcp}
	}
	return conn, err
}
