package jet

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"
)

// Objects is a bucket that stays right through the loss of a server. It keeps
// to the client's format, so that other tools can read and write it.
type Objects struct {
	stream Stream
	bucket string
}

// Objects returns a handle on a bucket. It makes no request.
func (c *Client) Objects(bucket string) Objects { return Objects{c.Stream("OBJ_" + bucket), bucket} }

func (o Objects) infoSubject(name string) string {
	return "$O." + o.bucket + ".M." + base64.URLEncoding.EncodeToString([]byte(name))
}

// ChunkSubject returns the subject of an object's chunks.
func (o Objects) ChunkSubject(info *jetstream.ObjectInfo) string {
	return "$O." + o.bucket + ".C." + info.NUID
}

// maxPrealloc bounds the memory that an object's info alone can ask for.
const maxPrealloc = 64 << 20

// validNUID keeps a damaged info from naming other objects' chunks.
var validNUID = regexp.MustCompile(`^[0-9A-Za-z]{1,64}$`).MatchString

func objectDigest(data []byte) string {
	hash := sha256.New()
	hash.Write(data)
	return jetstream.GetObjectDigestValue(hash)
}

// Put stores an object under a name that is new.
//
// It has each chunk acknowledged before the next. The client's own Put sends
// them all from one buffer, and sends again one that found no leader: with a
// later chunk's bytes, and no error.
func (o Objects) Put(ctx context.Context, meta jetstream.ObjectMeta, data []byte) (*jetstream.ObjectInfo, error) {
	info := &jetstream.ObjectInfo{
		ObjectMeta: meta, Bucket: o.bucket, NUID: nuid.Next(), Size: uint64(len(data)), Digest: objectDigest(data),
	}
	var err error
	for chunk := range slices.Chunk(data, blobChunk) {
		if _, err = o.stream.Publish(ctx, &nats.Msg{Subject: o.ChunkSubject(info), Data: chunk}); err != nil {
			break
		}
		info.Chunks++
	}
	if err == nil {
		err = o.describe(ctx, info)
	}
	if err != nil {
		// If this fails, the chunks take room until they are swept or expire.
		_ = o.stream.Purge(context.WithoutCancel(ctx), o.ChunkSubject(info), math.MaxInt64)
		return nil, err
	}
	return info, nil
}

// describe stores or replaces an object's info.
func (o Objects) describe(ctx context.Context, info *jetstream.ObjectInfo) error {
	data, err := json.Marshal(info)
	if err == nil {
		header := nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}
		_, err = o.stream.Publish(ctx, &nats.Msg{Subject: o.infoSubject(info.Name), Header: header, Data: data})
	}
	return err
}

// ChunkSubjects counts the chunks on each subject, whether or not it has an info.
func (o Objects) ChunkSubjects(ctx context.Context) (map[string]uint64, error) {
	stream, err := o.stream.client.js.Stream(ctx, o.stream.name)
	if err != nil {
		return nil, fmt.Errorf("look up %s: %w", o.stream.name, err)
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter("$O."+o.bucket+".C.>"))
	if err != nil {
		return nil, fmt.Errorf("list the chunks of %s: %w", o.bucket, err)
	}
	return info.State.Subjects, nil
}

// EachInfo visits the objects' infos. It misses none that is
// replaced meanwhile, since the new one lies further on.
func (o Objects) EachInfo(ctx context.Context, visit func(*jetstream.ObjectInfo)) error {
	infos := Span{Stream: o.stream, Subjects: []string{"$O." + o.bucket + ".M.>"}, From: 1, Through: math.MaxInt64}
	return infos.Scan(ctx, func(m Message) error {
		var info jetstream.ObjectInfo
		if json.Unmarshal(m.Data, &info) == nil {
			info.ModTime = m.Stored
			visit(&info)
		}
		return nil
	})
}

// Get asks for an object's chunks one by one. The client's own way is a
// consumer, which may be placed on a server that is down or behind, and then
// hangs for as long as it is allowed to.
func (o Objects) Get(ctx context.Context, name string) ([]byte, error) {
	next := func(subject string, from uint64) (Message, error) {
		m, err := askAny(ctx, o.stream, getRequest{Sequence: from, NextFor: subject})
		if errors.Is(err, ErrGone) {
			return m, jetstream.ErrObjectNotFound
		}
		return m, err
	}
	m, err := next(o.infoSubject(name), 1)
	if err != nil {
		return nil, err
	}
	var info jetstream.ObjectInfo
	if json.Unmarshal(m.Data, &info) != nil || info.Deleted || !validNUID(info.NUID) {
		return nil, jetstream.ErrObjectNotFound
	}
	data, from := make([]byte, 0, min(info.Size, maxPrealloc)), uint64(1)
	for range info.Chunks {
		if m, err = next(o.ChunkSubject(&info), from); err != nil {
			return nil, err
		}
		data, from = append(data, m.Data...), m.Sequence+1
	}
	if objectDigest(data) != info.Digest {
		return nil, jetstream.ErrDigestMismatch
	}
	return data, nil
}

// Delete removes an object, if it is there. Unlike the client's, it leaves no
// marker behind. The info goes last, so a deletion that is cut short can be repeated.
func (o Objects) Delete(ctx context.Context, name string) error {
	m, err := o.stream.Next(ctx, o.infoSubject(name), 1)
	if errors.Is(err, ErrGone) {
		return nil
	} else if err != nil {
		return fmt.Errorf("delete object %s: %w", name, err)
	}
	var info jetstream.ObjectInfo
	if json.Unmarshal(m.Data, &info) == nil && validNUID(info.NUID) {
		if err := o.stream.Purge(ctx, o.ChunkSubject(&info), math.MaxInt64); err != nil {
			return err
		}
	}
	return o.stream.Purge(ctx, o.infoSubject(name), math.MaxInt64)
}

// Open returns the client's handle on the bucket, with o's way to put and get bytes.
func (o Objects) Open(ctx context.Context) (jetstream.ObjectStore, error) {
	stock, err := o.stream.client.js.ObjectStore(ctx, o.bucket)
	return objectStore{stock, o}, err
}

type objectStore struct {
	jetstream.ObjectStore
	objects Objects
}

func (s objectStore) PutBytes(ctx context.Context, name string, data []byte) (*jetstream.ObjectInfo, error) {
	return s.objects.Put(ctx, jetstream.ObjectMeta{Name: name}, data)
}

func (s objectStore) GetBytes(ctx context.Context, name string, _ ...jetstream.GetObjectOpt) ([]byte, error) {
	return s.objects.Get(ctx, name)
}
