package flowrpc

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// objectHeader names the object that holds the body of an empty message.
	objectHeader = "Sluice-Object"
	// headerRoom is kept free within the server's max_payload.
	headerRoom = 1024

	transferTimeout = time.Minute
	deleteTimeout   = 2 * time.Second
)

// transit carries bodies that are too large for one message. The dispatcher
// deletes them, and the bucket's age limit removes what a crash leaves behind.
type transit struct {
	conn   *nats.Conn
	bucket jetstream.ObjectStore
}

// load makes body the content of msg, or stores it and has msg refer to it.
func (t transit) load(ctx context.Context, msg *nats.Msg, body []byte) error {
	if int64(len(body)+headerRoom) <= t.conn.MaxPayload() {
		msg.Data = body
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	name := rand.Text()
	if _, err := t.bucket.PutBytes(ctx, name, body); err != nil {
		return fmt.Errorf("store a large message: %w", err)
	}
	msg.Header = nats.Header{objectHeader: {name}}
	return nil
}

func (t transit) body(ctx context.Context, msg *nats.Msg) ([]byte, error) {
	name := msg.Header.Get(objectHeader)
	if name == "" {
		return msg.Data, nil
	}
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	body, err := t.bucket.GetBytes(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("fetch a large message: %w", err)
	}
	return body, nil
}

func (t transit) discard(ctx context.Context, msg *nats.Msg) {
	if name := msg.Header.Get(objectHeader); name != "" {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), deleteTimeout)
		defer cancel()
		_ = t.bucket.Delete(ctx, name) // the age limit is the fallback
	}
}
