package repeats

import (
	"encoding/binary"
	"errors"
	"iter"
	"slices"

	"github.com/sluice/sluice/pipeline"
)

const pageVersion = 1

var errDamagedPage = errors.New("the page is damaged")

// A salt is the key under which ids become fingerprints. It is random, and all
// pages of a store share it.
type salt [16]byte

// A page is one namespace's fingerprints from one stretch of time. It is stored
// as a version byte and then its fields, in order.
type page struct {
	salt salt
	// covered says that this page and the earlier ones have the ids of all
	// events up to that sequence, but for those that were let go on purpose.
	covered uint64
	// newest is a sequence that none of this page's events comes after.
	newest       uint64
	fingerprints []byte
}

const (
	pageHeadSize    = 1 + len(salt{}) + 8 + 8
	fingerprintSize = len(fingerprint{})
	// pageOverhead is counted for a page's head, subject and headers, and for the server's framing.
	pageOverhead = 256
)

func (p page) encode() []byte {
	data := append(make([]byte, 0, pageHeadSize+len(p.fingerprints)), pageVersion)
	data = append(data, p.salt[:]...)
	data = binary.BigEndian.AppendUint64(data, p.covered)
	data = binary.BigEndian.AppendUint64(data, p.newest)
	return append(data, p.fingerprints...)
}

// decodePage returns a page that shares data's memory.
func decodePage(data []byte) (page, error) {
	if len(data) > 0 && data[0] > pageVersion {
		return page{}, pipeline.CheckVersion("the index of repeats", int(data[0]), pageVersion)
	}
	if len(data) < pageHeadSize || data[0] != pageVersion || (len(data)-pageHeadSize)%fingerprintSize != 0 {
		return page{}, errDamagedPage
	}
	numbers := data[1+len(salt{}):]
	return page{
		salt:         salt(data[1:]),
		covered:      binary.BigEndian.Uint64(numbers),
		newest:       binary.BigEndian.Uint64(numbers[8:]),
		fingerprints: data[pageHeadSize:],
	}, nil
}

func (p page) all() iter.Seq[fingerprint] {
	return func(yield func(fingerprint) bool) {
		for f := range slices.Chunk(p.fingerprints, fingerprintSize) {
			if !yield(fingerprint(f)) {
				return
			}
		}
	}
}

// size is what p takes of the index's room.
func (p page) size() int64 { return int64(len(p.fingerprints)) + pageOverhead }
