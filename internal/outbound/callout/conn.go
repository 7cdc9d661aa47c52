package callout

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	// maxHeadSize bounds a reply's status line and headers.
	maxHeadSize = 32 << 10
	// smallBody is the most that is copied behind the head, to save a write.
	smallBody = 16 << 10
)

// errStale says that the server closed or wrote to an idle connection, and that
// nothing was sent.
var errStale = errors.New("the connection is stale")

// A conn is one HTTP/1.1 connection. A call runs on its caller's goroutine,
// without the two per connection and the header maps that net/http needs.
type conn struct {
	stream    net.Conn // tcp, or TLS over it
	tcp       *net.TCPConn
	socket    syscall.RawConn
	reader    *bufio.Reader
	out       []byte
	idleSince time.Time // zero before its first call
	// abort ends a call in flight. It is made once, to spare each call that.
	abort func()
}

func dial(ctx context.Context, o origin, config *tls.Config, deadline time.Time) (*conn, error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	stream, err := new(net.Dialer).DialContext(ctx, "tcp", o.dial)
	if err != nil {
		return nil, err
	}
	c := &conn{stream: stream, tcp: stream.(*net.TCPConn)}
	c.abort = c.close
	if c.socket, err = c.tcp.SyscallConn(); err != nil {
		c.close()
		return nil, err
	}
	if o.scheme == "https" {
		config = config.Clone()
		config.ServerName, _, _ = net.SplitHostPort(o.dial)
		secured := tls.Client(stream, config)
		if err := secured.HandshakeContext(ctx); err != nil {
			c.close()
			return nil, err
		}
		c.stream = secured
	}
	c.reader = bufio.NewReaderSize(c.stream, maxHeadSize)
	return c, nil
}

// close skips the farewell of TLS, which could block.
func (c *conn) close() { _ = c.tcp.Close() }

// exchange sends req and reads its reply. It says whether c can serve another.
func (c *conn) exchange(req *request, deadline time.Time) (reply *Reply, reusable bool, err error) {
	if err := c.stream.SetDeadline(deadline); err != nil {
		return nil, false, err
	}
	// A server that refuses a body may answer and hang up before it has all of it.
	writeErr := c.send(req)
	if errors.Is(writeErr, errStale) {
		return nil, false, writeErr
	}
	reply, reusable, err = c.read(req.method == http.MethodHead)
	if writeErr != nil && err != nil {
		return nil, false, writeErr
	}
	return reply, reusable && writeErr == nil, err
}

// send writes req and waits until there is something to read, which spares the
// read that would find nothing yet.
func (c *conn) send(req *request) (err error) {
	sent := false
	_ = c.socket.Read(func(fd uintptr) (done bool) { // reading the reply meets the same error
		if sent {
			return true
		}
		// A sound idle connection has nothing to read, not even its end.
		_, _, peekErr := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
		quiet := errors.Is(peekErr, syscall.EAGAIN)
		if !quiet && !c.idleSince.IsZero() {
			err = errStale
			return true
		}
		sent, err = true, c.write(req)
		return err != nil || !quiet
	})
	return err
}

func (c *conn) write(req *request) error {
	out := append(append(c.out[:0], req.method...), ' ')
	out = append(req.appendTarget(out), " HTTP/1.1\r\nHost: "...)
	out = append(append(out, req.address.host...), "\r\nAccept-Encoding: gzip\r\n"...)
	for _, h := range req.headers {
		out = append(append(append(append(out, h.Name...), ": "...), h.Value...), "\r\n"...)
	}
	if req.declaresBody() {
		out = append(strconv.AppendInt(append(out, "Content-Length: "...), int64(len(req.body)), 10), "\r\n"...)
	}
	out = append(out, "\r\n"...)
	rest := req.body
	if len(rest) <= smallBody {
		out, rest = append(out, rest...), nil
	}
	c.out = out
	_, err := c.stream.Write(c.out)
	if err == nil && rest != nil {
		_, err = c.stream.Write(rest)
	}
	return err
}

func (c *conn) read(bodyless bool) (reply *Reply, reusable bool, err error) {
	if _, err := c.reader.Peek(1); errors.Is(err, io.EOF) {
		return nil, false, errors.New("the server closed the connection without a reply")
	} else if err != nil {
		return nil, false, err
	}
	in := fasthttp.AcquireResponse()
	defer fasthttp.ReleaseResponse(in)
	in.SkipBody = bodyless
	in.Header.SetNoDefaultContentType(true)
	if err := in.ReadLimitBody(c.reader, MaxReplySize); err != nil {
		return nil, false, unreadable(err)
	}
	var scratch [1 << 10]byte
	head := replyHead(scratch[:0])
	for name, value := range in.Header.All() {
		head = head.with(name, value)
	}
	reply = &Reply{Status: in.StatusCode(), Body: bytes.Clone(in.Body()), head: bytes.Clone(head)}
	return reply, !in.ConnectionClose() && c.reader.Buffered() == 0 && reply.Status != http.StatusSwitchingProtocols, nil
}

// unreadable words a failure to read a reply. The parser's own errors quote
// the bytes, which may echo a secret.
func unreadable(err error) error {
	if errors.Is(err, fasthttp.ErrBodyTooLarge) {
		return errReplyTooLarge
	}
	if errors.Is(err, fasthttp.ErrTimeout) {
		return context.DeadlineExceeded
	}
	if broken, ok := errors.AsType[*net.OpError](err); ok {
		return broken
	}
	if _, ok := errors.AsType[*fasthttp.ErrSmallBuffer](err); ok {
		return fmt.Errorf("the reply's headers are larger than %d KiB", maxHeadSize>>10)
	}
	return errors.New("the reply is cut short, or is not HTTP")
}
