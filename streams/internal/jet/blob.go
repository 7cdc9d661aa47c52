package jet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/sluice/sluice/streams/internal/layout"
)

// A body that is too large for a message goes to the object store as a blob,
// and the message names it in a header. Each blob belongs to one message, and
// is swept once that message is gone.
const (
	// StockMaxPayload is a server's max_payload unless it is set.
	StockMaxPayload = 1 << 20
	// MaxInline is the largest body that a message holds itself. It leaves room for headers.
	MaxInline = StockMaxPayload - 64<<10
	// BlobTimeout bounds the way from the start of a blob to the
	// acknowledgement of its message.
	BlobTimeout = time.Minute

	blobHeader = "Sluice-Blob"
	blobChunk  = 768 << 10
	// maxBlobName is far past any name that is made here. It bounds a forged one.
	maxBlobName = 64
)

// ErrBlobLost says that a message names a blob which cannot be had.
var ErrBlobLost = errors.New("a large body is missing or damaged")

// Blob returns the name of the blob that holds m's body, or "".
func (m Message) Blob() string {
	name := m.Header.Get(blobHeader)
	return name[:min(len(name), maxBlobName)]
}

// publishBlob stores m's body as a blob, and m with its name.
func publishBlob(ctx context.Context, s Stream, m *nats.Msg) (*jetstream.PubAck, error) {
	ctx, cancel := context.WithTimeout(ctx, BlobTimeout)
	defer cancel()
	meta := jetstream.ObjectMeta{Name: nuid.Next(), Metadata: map[string]string{"stream": s.name}}
	info, err := s.client.Blobs().Put(ctx, meta, m.Data)
	if err != nil {
		return nil, fmt.Errorf("store a large body: %w", err)
	}
	pointer := &nats.Msg{
		Subject: m.Subject,
		Header:  nats.Header{blobHeader: {meta.Name}},
		Data:    fmt.Appendf(nil, `{"bucket":%q,"object":%q}`, layout.BlobsBucket, meta.Name),
	}
	maps.Copy(pointer.Header, m.Header)
	ack, err := s.Publish(ctx, pointer)
	if _, refused := errors.AsType[*jetstream.APIError](err); err != nil && !refused {
		return nil, err // it may have been stored all the same
	}
	// Sequence 0 is no message's, which marks the blob as unwanted.
	info.Metadata["sequence"] = "0"
	if err == nil && !ack.Duplicate {
		info.Metadata["sequence"] = strconv.FormatUint(ack.Sequence, 10)
	}
	_ = s.client.Blobs().describe(ctx, info) // without its sequence, it is only swept later
	return ack, err
}

// Body returns a message's data, or the blob that stands for it.
func (s Stream) Body(ctx context.Context, m Message) ([]byte, error) {
	name := m.Blob()
	if name == "" {
		return m.Data, nil
	}
	whole, err := s.client.Blobs().Get(ctx, name)
	if errors.Is(err, jetstream.ErrObjectNotFound) || errors.Is(err, jetstream.ErrDigestMismatch) {
		return nil, fmt.Errorf("%w: %s: %w", ErrBlobLost, name, err)
	} else if err != nil {
		return nil, fmt.Errorf("load large body %s: %w", name, err)
	}
	return whole, nil
}

// Blobs returns the bucket of large bodies.
func (c *Client) Blobs() Objects { return c.Objects(layout.BlobsBucket) }
