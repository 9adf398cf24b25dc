package pool

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/net/http2"
)

func TestFramesAreFoundHoweverTheyAreCut(t *testing.T) {
	var stream bytes.Buffer
	var want []string
	framer := http2.NewFramer(&stream, nil)
	for kind, size := range []int{0, 4, 300, 0, 0, 8, 9, 70_000, 1} {
		payload := bytes.Repeat([]byte{7, byte(kind)}, size)[:size]
		if err := framer.WriteRawFrame(http2.FrameType(kind), 0, 1, payload); err != nil {
			t.Fatal(err)
		}
		want = append(want, fmt.Sprintf("%s %x", http2.FrameType(kind), payload[:min(size, 8)]))
	}
	for _, size := range []int{1, 2, 5, 8, 9, 10, 17, 18, 4096, stream.Len()} {
		var heads frameHeads
		var got []string
		for piece := range slices.Chunk(stream.Bytes(), size) {
			heads.scan(piece, func(kind http2.FrameType, payload []byte) {
				got = append(got, fmt.Sprintf("%s %x", kind, payload))
			})
		}
		if !slices.Equal(got, want) {
			t.Errorf("in pieces of %d: got %q, want %q", size, got, want)
		}
	}
}
