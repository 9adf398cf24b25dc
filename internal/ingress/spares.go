package ingress

import (
	"math/bits"
	"sync"
)

// spares are the buffers of bodies that were read only to be refused. A flood that names its
// organization last would otherwise make garbage faster than it can be collected. They are kept by
// the bit length of their size, so none is twice as large as what it is taken for.
type spares [bits.UintSize]sync.Pool

// take returns an empty buffer with room for size bytes.
func (s *spares) take(size int) []byte {
	if spare, found := s[bits.Len(uint(size))].Get().(*[]byte); found && cap(*spare) >= size {
		return *spare
	}
	return make([]byte, 0, size)
}

// keep is for a buffer to which nothing refers any more.
func (s *spares) keep(buffer []byte) {
	if cap(buffer) > smallBytes {
		clear(buffer) // It may go to another organization.
		s[bits.Len(uint(cap(buffer)))].Put(new(buffer[:0]))
	}
}
