package eino

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestTheBacklogCutsBetweenCharacters(t *testing.T) {
	const text = "aé€😀aé€😀z"
	for limit := 1; limit <= len(text)+1; limit++ {
		b, got := newBacklog(limit), ""
		for i := range len(text) {
			_, _ = b.Write([]byte{text[i]})
			if got += b.next(); !utf8.ValidString(got) {
				t.Fatalf("limit %d: sent %q", limit, got)
			}
		}
		rest, truncated := b.rest()
		got += rest
		want := text
		if parts := strings.Split(got, "\n"); len(parts) == 3 {
			head, tail := len(parts[0]), len(parts[2])
			want = fmt.Sprintf("%s\n[... %d bytes left out ...]\n%s", text[:head], len(text)-head-tail, text[len(text)-tail:])
			if head+tail > limit {
				t.Errorf("limit %d: kept %q", limit, got)
			}
		}
		if got != want || !utf8.ValidString(got) || truncated != (limit < len(text)) {
			t.Errorf("limit %d: got %q, %v, want %q", limit, got, truncated, want)
		}
	}
}
