package vfs

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/property"
)

func TestContentIsLikeASlice(t *testing.T) {
	nearABlock := rapid.Custom(func(t *rapid.T) int {
		return max(rapid.IntRange(0, 2).Draw(t, "blocks")*blockSize+rapid.IntRange(-3, 3).Draw(t, "bytes"), 0)
	})
	property.Check(t, func(t *rapid.T) {
		var c content
		var want []byte
		for step := range 8 {
			size := nearABlock.Draw(t, "size")
			c.resize(int64(size))
			want = append(want, make([]byte, size)...)[:size]

			from := min(nearABlock.Draw(t, "from"), size)
			data := bytes.Repeat([]byte{byte(step + 1)}, min(nearABlock.Draw(t, "length"), size-from))
			_, _ = c.WriteAt(data, int64(from))
			copy(want[from:], data)

			from = nearABlock.Draw(t, "read from")
			got := bytes.Repeat([]byte{0xff}, size+1)
			n, _ := c.ReadAt(got, int64(from))
			if !bytes.Equal(got[:n], want[min(from, size):]) {
				t.Fatalf("step %d differs", step)
			}
		}
	})
}
