package bytejson

import (
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/property"
)

type nest struct {
	List    []string
	Map     map[string][]string
	Pointer *nest
}

func filled(text string) nest {
	return nest{[]string{text}, map[string][]string{text: {text}}, &nest{List: []string{text, ""}}}
}

func TestAnyBytesComeBack(t *testing.T) {
	pieces := rapid.SliceOf(rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"\x00", "ff", "0", "\xff", "\xe2\x82", "\ufffd", "\xed\xa0\x80"})))
	property.Check(t, func(t *rapid.T) {
		text := strings.Join(pieces.Draw(t, "pieces"), "")
		var got nest
		data, err := Marshal(filled(text))
		if err != nil || Unmarshal(data, &got) != nil || !reflect.DeepEqual(got, filled(text)) {
			t.Fatalf("%q became %s, %v", text, data, err)
		}
	})
}

func TestANULThatEscapesNothingStays(t *testing.T) {
	var got string
	if err := Unmarshal([]byte(`"\u0000zz\u0000f\u0000"`), &got); err != nil || got != "\x00zz\x00f\x00" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestRewriteLeavesTheOriginal(t *testing.T) {
	original := filled("a")
	if got := Rewrite(&original, strings.ToUpper); !reflect.DeepEqual(*got, filled("A")) || !reflect.DeepEqual(original, filled("a")) {
		t.Errorf("got %+v from %+v", got, original)
	}
}
