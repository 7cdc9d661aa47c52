package webhook

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/sluice/sluice/internal/intake"
)

// MaxBody is the largest body, before and after it is unzipped.
const MaxBody = 25 << 20

// Anyone can send a body, and slowly. So one that is large, of unknown length,
// or finds the memory for small ones taken, goes to disk while it arrives. It
// gets memory only once it is whole, for the short time that it takes to judge.
const (
	smallBody   = 256 << 10
	smallMemory = 64 << 20
	largeMemory = 128 << 20
	spoolDisk   = 4 << 30
)

var (
	errTooLarge   = fmt.Errorf("%w: a body may have %d MiB", intake.ErrTooLarge, MaxBody>>20)
	errIncomplete = errors.New("the body did not arrive whole")
	errSpoolFull  = errors.New("too many large bodies are arriving at once")
)

type bodyReader struct {
	dir                 string
	small, large, spool *semaphore.Weighted
	buffers             sync.Pool
}

func newBodyReader(dir string) *bodyReader {
	return &bodyReader{
		dir:     dir,
		small:   semaphore.NewWeighted(smallMemory),
		large:   semaphore.NewWeighted(largeMemory),
		spool:   semaphore.NewWeighted(spoolDisk),
		buffers: sync.Pool{New: func() any { return new([]byte) }},
	}
}

// A body is valid until it is released.
type body struct {
	data, compressed []byte
	release          func()
}

// read reads a body of some size, which is negative if it is not known.
func (br *bodyReader) read(from io.Reader, size int64, encoding string) (body, error) {
	encoding = strings.ToLower(encoding)
	zipped := encoding == "gzip" || encoding == "x-gzip"
	switch {
	case from == nil:
		return body{release: func() {}}, nil
	case size > MaxBody:
		return body{}, errTooLarge
	case !zipped && encoding != "" && encoding != "identity":
		return body{}, fmt.Errorf("%w: Content-Encoding %.40q is not gzip", intake.ErrUnreadable, encoding)
	case zipped || size < 0 || size > smallBody:
		return br.readSpooled(from, size, zipped)
	}
	return br.readSmall(from, size)
}

func (br *bodyReader) readSmall(from io.Reader, size int64) (body, error) {
	acquired := br.small.TryAcquire(size)
	if !acquired {
		return br.readSpooled(from, size, false)
	}
	buffer := br.buffers.Get().(*[]byte)
	*buffer = slices.Grow((*buffer)[:0], int(size))[:size]
	b := body{data: *buffer, release: func() {
		br.buffers.Put(buffer)
		br.small.Release(size)
	}}
	if _, err := io.ReadFull(from, b.data); err != nil {
		b.release()
		return body{}, fmt.Errorf("%w: %w", errIncomplete, err)
	}
	return b, nil
}

func (br *bodyReader) readSpooled(from io.Reader, announced int64, zipped bool) (body, error) {
	file, err := os.CreateTemp(br.dir, "body")
	if err != nil {
		return body{}, err
	}
	s := &spool{file: file, room: br.spool}
	defer s.close()
	if err := os.Remove(file.Name()); err != nil { // so that not even a crash leaves it
		return body{}, err
	}
	sent, err := s.add(from, errIncomplete)
	if err != nil {
		return body{}, err
	}
	if sent < announced {
		return body{}, errIncomplete
	}
	if zipped {
		unzipped, err := gzip.NewReader(io.NewSectionReader(file, 0, sent))
		if err != nil {
			return body{}, fmt.Errorf("%w: %w", intake.ErrUnreadable, err)
		}
		if _, err := s.add(unzipped, intake.ErrUnreadable); err != nil {
			return body{}, err
		}
	}

	size := s.size
	if err := br.large.Acquire(context.Background(), size); err != nil {
		return body{}, err
	}
	b := body{data: make([]byte, size), release: func() { br.large.Release(size) }}
	if _, err := file.ReadAt(b.data, 0); err != nil {
		b.release()
		return body{}, err
	}
	if zipped {
		b.compressed, b.data = b.data[:sent], b.data[sent:]
	}
	return b, nil
}

// A spool is a nameless file that takes its room as it grows.
type spool struct {
	file *os.File
	room *semaphore.Weighted
	size int64
	err  error // ours, not the sender's
}

// add appends a body, and returns its size. A failure to read it wraps broken.
func (s *spool) add(from io.Reader, broken error) (int64, error) {
	size, err := io.Copy(s, io.LimitReader(from, MaxBody+1))
	switch {
	case s.err != nil:
		return 0, s.err
	case err != nil:
		return 0, fmt.Errorf("%w: %w", broken, err)
	case size > MaxBody:
		return 0, errTooLarge
	}
	return size, nil
}

func (s *spool) Write(data []byte) (n int, _ error) {
	acquired := s.room.TryAcquire(int64(len(data)))
	if !acquired {
		s.err = errSpoolFull
		return 0, s.err
	}
	s.size += int64(len(data))
	n, s.err = s.file.Write(data)
	return n, s.err
}

func (s *spool) close() {
	_ = s.file.Close() // nothing in it is wanted
	s.room.Release(s.size)
}
