package frontmatter

import (
	"encoding/binary"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/property"
)

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

// saved returns a clean file as editors save it, by what is said of each.
func saved(file string) map[string]string {
	crlf := strings.ReplaceAll(file, "\n", "\r\n")
	return map[string]string{
		crlf: "CRLF", "\ufeff" + file: "byte order mark", "\ufeff" + crlf: "CRLF",
		inUTF16(binary.LittleEndian, crlf): "CRLF", inUTF16(binary.BigEndian, file): "byte order mark",
	}
}

// content is all that is read from a file but how it was saved.
func content(file string) any {
	m, err := Parse([]byte(file))
	if err != nil {
		return err.Error()
	}
	m.Problems = append([]Problem{}, slices.DeleteFunc(m.Problems, func(p Problem) bool { return p.Weight == Saved })...)
	return *m
}

func TestHowAFileWasSavedChangesNothingElse(t *testing.T) {
	lines := slices.Clone(doubtfulTools)
	for _, c := range written {
		lines = append(lines, strings.ToValidUTF8(c.matter, ""))
	}
	line := rapid.OneOf(rapid.SampledFrom(lines), rapid.StringMatching(`(license|metadata|allowed-tools): [ -~é語😀]{0,20}`))
	property.Check(t, func(t *rapid.T) {
		clean := fenced("name: a\n" + strings.Join(rapid.SliceOfN(line, 0, 4).Draw(t, "lines"), "\n"))
		for file, problem := range saved(clean) {
			if got, want := content(file), content(clean); !reflect.DeepEqual(got, want) {
				t.Fatalf("%q: got %+v, want %+v", file, got, want)
			}
			if m, err := Parse([]byte(file)); err == nil && !m.says(Saved, problem) {
				t.Fatalf("%q: no word of %s", file, problem)
			}
		}
	})
}
