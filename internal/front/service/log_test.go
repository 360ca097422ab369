package service

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/property"
)

func TestAFollowerGetsEveryByteOnceHoweverItWasCut(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		l, written := newLog(), map[string]string{}
		for _, stream := range []string{"stdout", "stderr"} {
			written[stream] = strings.Repeat(rapid.StringN(0, 20, -1).Draw(t, stream), rapid.SampledFrom([]int{1, 2000}).Draw(t, "times"))
		}
		for left := map[string]string{"stdout": written["stdout"], "stderr": written["stderr"]}; left["stdout"]+left["stderr"] != ""; {
			stream := rapid.SampledFrom([]string{"stdout", "stderr"}).Draw(t, "stream")
			n := rapid.IntRange(min(len(left[stream]), 1+len(left[stream])/4), len(left[stream])).Draw(t, "cut")
			_, _ = l.writer(stream).Write([]byte(left[stream][:n]))
			left[stream] = left[stream][n:]
		}
		l.end()
		read := map[string]string{}
		_ = follow(t.Context(), 0, func(page Page) error {
			for _, chunk := range page.Chunks {
				if read[chunk.Stream] += chunk.Text; !utf8.ValidString(chunk.Text) || page.Skipped != 0 {
					t.Fatalf("%+v", page)
				}
			}
			return nil
		}, func(after int64) Page { return l.read(t.Context(), after) })
		if read["stdout"] != written["stdout"] || read["stderr"] != written["stderr"] {
			t.Fatal("the output differs")
		}
	})
}
