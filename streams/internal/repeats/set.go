package repeats

import (
	"encoding/binary"
	"fmt"
	"slices"
	"syscall"
	"unsafe"
)

// A fingerprint stands for an id. Its first two bytes choose one of a set's
// rows, and the set stores the other eight. That tells 78 bits apart.
type fingerprint [10]byte

const rows, layerWidth = 1 << 14, 64

func (f fingerprint) split() (row int, value uint64) {
	return int(binary.BigEndian.Uint16(f[:]) % rows), binary.BigEndian.Uint64(f[2:])
}

// A layer holds the next few values of every row.
type layer [rows][layerWidth]uint64

// A set holds fingerprints at little over 8 bytes each. They are random, so its
// rows fill evenly, and it grows by a layer with no copying. One that is added
// twice must be removed twice.
//
// Layers lie outside Go's heap, where the collector would add its headroom to
// them. The zero value is empty, and clear must be the last call.
type set struct {
	lengths [rows]int32
	layers  []*layer
}

func (s *set) add(f fingerprint) {
	row, value := f.split()
	n := int(s.lengths[row])
	if n == len(s.layers)*layerWidth {
		s.layers = append(s.layers, newLayer())
	}
	*s.slot(row, n) = value
	s.lengths[row]++
}

func (s *set) has(f fingerprint) bool { return s.find(f) != nil }

func (s *set) remove(f fingerprint) {
	found := s.find(f)
	if found == nil {
		return
	}
	row, _ := f.split()
	s.lengths[row]--
	*found = *s.slot(row, int(s.lengths[row]))
}

func (s *set) slot(row, n int) *uint64 { return &s.layers[n/layerWidth][row][n%layerWidth] }

func (s *set) find(f fingerprint) *uint64 {
	row, value := f.split()
	for depth, left := 0, int(s.lengths[row]); left > 0; depth, left = depth+1, left-layerWidth {
		values := s.layers[depth][row][:min(left, layerWidth)]
		if i := slices.Index(values, value); i >= 0 {
			return &values[i]
		}
	}
	return nil
}

// clear empties s and gives its memory back.
func (s *set) clear() {
	for _, l := range s.layers {
		_ = syscall.Munmap(unsafe.Slice((*byte)(unsafe.Pointer(l)), layerBytes)) //nolint:gosec // as newLayer mapped it
	}
	*s = set{}
}

const layerBytes = int(unsafe.Sizeof(layer{}))

// newLayer panics if there is no memory, as new does.
func newLayer() *layer {
	const private = syscall.MAP_ANON | syscall.MAP_PRIVATE
	memory, err := syscall.Mmap(-1, 0, layerBytes, syscall.PROT_READ|syscall.PROT_WRITE, private)
	if err != nil {
		panic(fmt.Errorf("no memory for the index of repeats: %w", err))
	}
	return (*layer)(unsafe.Pointer(&memory[0])) //nolint:gosec // it has a layer's size, and holds no pointers
}
