package capture

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/property"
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

func TestClippingAgainCountsTheWholeStream(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		whole := strings.Repeat("x", rapid.IntRange(0, 5000).Draw(t, "size"))
		text, truncated := whole, false
		for _, limit := range rapid.SliceOfN(rapid.IntRange(100, 3000), 1, 4).Draw(t, "limits") {
			var cut bool
			text, cut = ClipAgain(text, limit, truncated)
			truncated = truncated || cut
			note := fmt.Sprintf(" %d bytes left out", len(whole)-strings.Count(text, "x"))
			if len(text) > limit || strings.Contains(text, note) != truncated || strings.Count(text, "left out") > 1 {
				t.Fatalf("of %d bytes in %d: %q", len(whole), limit, text)
			}
		}
	})
}

func TestClippingAgainFindsItsOwnNote(t *testing.T) {
	printed := fmt.Sprintf(note, 7)
	whole := strings.Repeat("s", 300) + printed + strings.Repeat("x", 5000)
	want := func(text string, size int) {
		t.Helper()
		head, tail, omitted := splitAtNote(text)
		if len(head)+len(tail)+int(omitted) != size {
			t.Errorf("want a count for %d bytes, got %q", size, text)
		}
	}
	text, _ := ClipAgain(whole, 200, false)
	want(text, len(whole))

	first, _ := Clip(whole, 2000)
	text, _ = ClipAgain(first[100:], 200, true) // as if redaction had shortened the head
	want(text, len(whole)-100)
}
