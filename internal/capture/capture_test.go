package capture

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/property"
)

func TestABufferKeepsBothEndsWithinItsLimit(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		limit, pieces := rapid.IntRange(0, 300).Draw(t, "limit"), rapid.SliceOf(rapid.StringN(0, 80, -1)).Draw(t, "pieces")
		b, whole := New(limit), strings.Join(pieces, "")
		for _, piece := range pieces {
			_, _ = b.Write([]byte(piece))
		}
		text, truncated := b.Text()
		if clipped, _ := Clip(whole, limit); clipped != text {
			t.Fatalf("%q in pieces and %q at once", text, clipped)
		}
		if truncated != (len(whole) > limit) || len(text) > limit || !utf8.ValidString(text) || !truncated && text != whole {
			t.Fatalf("got %q", text)
		}
		if end := max(limit/4-utf8.UTFMax, 0); truncated && (text[:end] != whole[:end] || text[len(text)-end:] != whole[len(whole)-end:]) {
			t.Fatalf("the ends of %q are not the stream's", text)
		}
	})
}

func TestTheNoteCountsWhatIsLeftOut(t *testing.T) {
	text, _ := Clip(strings.Repeat("x", 1000), 100)
	if strings.Count(text, "x") != 68 || !strings.Contains(text, "932 bytes left out") {
		t.Errorf("got %q", text)
	}
}
