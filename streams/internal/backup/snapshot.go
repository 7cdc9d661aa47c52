package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/streams/internal/jet"
)

const (
	snapshotChunk, restoreChunk = 512 << 10, 64 << 10
	// chunkTimeout bounds the wait for the server to send or take one chunk.
	chunkTimeout = 5 * time.Minute
)

// A snapshotInfo is what the server must be told to take a snapshot back.
type snapshotInfo struct {
	Config jetstream.StreamConfig `json:"config"`
	State  jetstream.StreamState  `json:"state"`
}

// snapshot writes a stream in the server's own format, which keeps sequences
// and times. It holds the messages that were there at its start and stayed.
func snapshot(ctx context.Context, client *jet.Client, stream string, w io.Writer) (info snapshotInfo, err error) {
	nc := client.Conn()
	chunks, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return info, err
	}
	defer func() { _ = chunks.Unsubscribe() }() // it fails only if the connection is closed
	request := map[string]any{"deliver_subject": chunks.Subject, "no_consumers": true, "chunk_size": snapshotChunk}
	if err := client.Call(ctx, "STREAM.SNAPSHOT."+stream, request, &info); err != nil {
		return info, err
	}
	for reconnects := nc.Stats().Reconnects; ; {
		waiting, cancel := context.WithTimeout(ctx, chunkTimeout)
		m, err := chunks.NextMsgWithContext(waiting)
		cancel()
		switch {
		case err != nil:
			return info, err
		case nc.Stats().Reconnects != reconnects:
			return info, errors.New("the connection broke, and a chunk may be lost")
		case len(m.Data) == 0 && m.Header.Get("Status") > "204":
			return info, fmt.Errorf("the server gave up: %s", m.Header.Get("Description"))
		case len(m.Data) == 0:
			return info, nil
		}
		if _, err := w.Write(m.Data); err != nil {
			return info, err
		}
		if m.Reply != "" {
			if err := m.Respond(nil); err != nil {
				return info, err
			}
		}
	}
}

// restoreSnapshot makes a stream from what snapshot wrote.
func restoreSnapshot(ctx context.Context, client *jet.Client, info snapshotInfo, r io.Reader) error {
	var opened struct {
		Subject string `json:"deliver_subject"`
	}
	if err := client.Call(ctx, "STREAM.RESTORE."+info.Config.Name, info, &opened); err != nil {
		return err
	}
	// The server gives up if a chunk keeps it busy for five seconds, and it may
	// flush each message. So its large compressed blocks are cut up anew.
	send := &chunkWriter{ctx, client.Conn(), opened.Subject}
	blocks := s2.NewWriter(send, s2.WriterBlockSize(restoreChunk), s2.WriterConcurrency(1))
	_, err := io.Copy(blocks, s2.NewReader(r))
	if err := cmp.Or(err, blocks.Close()); err != nil {
		return err
	}
	return send.request(nil) // an empty chunk ends it
}

// A chunkWriter sends each write to a restore as one chunk.
type chunkWriter struct {
	ctx     context.Context //nolint:containedctx // Write takes none
	nc      *nats.Conn
	subject string
}

func (w *chunkWriter) Write(chunk []byte) (int, error) {
	if len(chunk) == 0 {
		return 0, nil
	}
	return len(chunk), w.request(chunk)
}

func (w *chunkWriter) request(chunk []byte) error {
	ctx, cancel := context.WithTimeout(w.ctx, chunkTimeout)
	defer cancel()
	m, err := w.nc.RequestWithContext(ctx, w.subject, chunk)
	// On a cluster, the server's answer may outrun its subscription.
	for began := time.Now(); errors.Is(err, nats.ErrNoResponders) && time.Since(began) < jet.RequestTimeout; {
		concur.Sleep(ctx, jet.RetryPause)
		m, err = w.nc.RequestWithContext(ctx, w.subject, chunk)
	}
	if err != nil || len(m.Data) == 0 {
		return err
	}
	var reply struct{ Error *jetstream.APIError }
	if err := json.Unmarshal(m.Data, &reply); err != nil || reply.Error == nil {
		return err
	}
	return reply.Error
}
