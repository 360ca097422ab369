package textfmt

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/property"
)

func TestAWordIsPrintableAndMeansTheSameToBash(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"a", " ", padding, "'", `\`, `\x41`, "$(x)", "\n", "\r", "\x1b[2K", "\u202e", "\u009b", "\xff", "é", "~", "*", "!", "{a,b}", "1"})
	property.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")
		word := Word(text)
		if strings.ContainsFunc(word, func(r rune) bool { return !strconv.IsPrint(r) }) || strings.Contains(word, padding) {
			t.Fatalf("%q is not plain", word)
		}
		if out, err := exec.Command("bash", "-c", "printf '<%s>' "+word).Output(); string(out) != "<"+text+">" {
			t.Fatalf("bash reads %s as %q, %v", word, out, err)
		}
	})
}

func TestLinesKeepsOnlyLayout(t *testing.T) {
	if got := Lines("a\r\n\tb\x1b[0m\rc"); got != "a\n\tb\\x1b[0m\\x0dc" {
		t.Errorf("got %q", got)
	}
}
