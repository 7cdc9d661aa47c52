package streams

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"
)

// An objectStore is a bucket that stays right through the loss of a server. It
// keeps to the client's format, so that other tools can read and write it.
type objectStore struct {
	jetstream.ObjectStore
	store  *Store
	bucket string
}

func (o objectStore) stream() string { return "OBJ_" + o.bucket }

func (o objectStore) infoSubject(name string) string {
	return "$O." + o.bucket + ".M." + base64.URLEncoding.EncodeToString([]byte(name))
}

func (o objectStore) chunkSubject(info *jetstream.ObjectInfo) string {
	return "$O." + o.bucket + ".C." + info.NUID
}

func objectDigest(data []byte) string {
	hash := sha256.New()
	hash.Write(data)
	return jetstream.GetObjectDigestValue(hash)
}

// PutBytes stores an object under a name that is new.
func (o objectStore) PutBytes(ctx context.Context, name string, data []byte) (*jetstream.ObjectInfo, error) {
	return o.put(ctx, jetstream.ObjectMeta{Name: name}, data)
}

// put has each chunk acknowledged before the next. The client's own Put sends
// them all from one buffer, and sends again one that found no leader: with a
// later chunk's bytes, and no error.
func (o objectStore) put(ctx context.Context, meta jetstream.ObjectMeta, data []byte) (*jetstream.ObjectInfo, error) {
	info := &jetstream.ObjectInfo{ObjectMeta: meta, Bucket: o.bucket, NUID: nuid.Next(), Size: uint64(len(data)), Digest: objectDigest(data)}
	var err error
	for chunk := range slices.Chunk(data, blobChunk) {
		if _, err = o.store.publish(ctx, o.stream(), &nats.Msg{Subject: o.chunkSubject(info), Data: chunk}); err != nil {
			break
		}
		info.Chunks++
	}
	if err == nil {
		err = o.describe(ctx, info)
	}
	if err != nil {
		// If this fails, the chunks take room until they are swept or expire.
		_ = o.store.purge(context.WithoutCancel(ctx), o.stream(), o.chunkSubject(info), math.MaxInt64)
		return nil, err
	}
	return info, nil
}

// describe stores or replaces an object's info.
func (o objectStore) describe(ctx context.Context, info *jetstream.ObjectInfo) error {
	data, err := json.Marshal(info)
	if err == nil {
		header := nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}
		_, err = o.store.publish(ctx, o.stream(), &nats.Msg{Subject: o.infoSubject(info.Name), Header: header, Data: data})
	}
	return err
}

// chunkSubjects counts the chunks on each subject, whether or not it has an info.
func (o objectStore) chunkSubjects(ctx context.Context) (map[string]uint64, error) {
	stream, err := o.store.js.Stream(ctx, o.stream())
	if err != nil {
		return nil, fmt.Errorf("look up %s: %w", o.stream(), err)
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter("$O."+o.bucket+".C.>"))
	if err != nil {
		return nil, fmt.Errorf("list the chunks of %s: %w", o.bucket, err)
	}
	return info.State.Subjects, nil
}

// eachInfo reads the infos from the leader, one by one. It misses none that is
// replaced meanwhile, since the new one lies further on.
func (o objectStore) eachInfo(ctx context.Context, visit func(*jetstream.ObjectInfo)) error {
	for from := uint64(1); ; {
		var info jetstream.ObjectInfo
		m, err := o.store.nextMessage(ctx, o.stream(), "$O."+o.bucket+".M.>", from)
		if errors.Is(err, ErrGone) {
			return nil
		} else if err == nil {
			err = json.Unmarshal(m.Data, &info)
		}
		if err != nil {
			return fmt.Errorf("list the objects of %s: %w", o.bucket, err)
		}
		visit(&info)
		from = m.Sequence + 1
	}
}

// GetBytes asks for an object's chunks one by one. The client's own way is a
// consumer, which may be placed on a server that is down or behind, and then
// hangs for as long as it is allowed to.
func (o objectStore) GetBytes(ctx context.Context, name string, _ ...jetstream.GetObjectOpt) ([]byte, error) {
	next := func(subject string, from uint64) (*jetstream.RawStreamMsg, error) {
		m, err := o.store.askAny(ctx, o.stream(), getRequest{Sequence: from, NextFor: subject})
		if errors.Is(err, ErrGone) {
			return nil, jetstream.ErrObjectNotFound
		}
		return m, err
	}
	m, err := next(o.infoSubject(name), 1)
	if err != nil {
		return nil, err
	}
	var info jetstream.ObjectInfo
	if err := json.Unmarshal(m.Data, &info); err != nil {
		return nil, err
	} else if info.Deleted {
		return nil, jetstream.ErrObjectNotFound
	}
	data, from := make([]byte, 0, info.Size), uint64(1)
	for range info.Chunks {
		if m, err = next(o.chunkSubject(&info), from); err != nil {
			return nil, err
		}
		data, from = append(data, m.Data...), m.Sequence+1
	}
	if objectDigest(data) != info.Digest {
		return nil, jetstream.ErrDigestMismatch
	}
	return data, nil
}
