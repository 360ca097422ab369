package scriptargs

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/property"
)

func words(text string) ([]string, error) {
	if err := Check(text); err != nil {
		return nil, err
	}
	return Words(text)
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestWords(t *testing.T) {
	for text, want := range map[string][]string{
		`[]`:  nil,
		` {}`: nil,
		`["a b", "", "$(x)", "\u00e9\n", "null", 1.50, true, false]`:    {"a b", "", "$(x)", "é\n", "null", "1.50", "true", "false"},
		`{"z": "1", "a": "2", "m": ""}`:                                 {"--z", "1", "--a", "2", "--m", ""},
		`{"dry_run": 1, "maxSize": 2, "v": 3, "-o": 4, "--out": 5}`:     {"--dry_run", "1", "--maxSize", "2", "--v", "3", "-o", "4", "--out", "5"},
		`{"on" : true , "off" : false , "none" : null , "s": "true"}`:   {"--on", "--s", "true"},
		`{"tag": [ "a", 2, false, null ], "-v": [true, true], "e": []}`: {"--tag", "a", "--tag", "2", "-v", "-v"},
		`{"n": [12345678901234567890123, 1.10, 1E+400, -0]}`:            {"--n", "12345678901234567890123", "--n", "1.10", "--n", "1E+400", "--n", "-0"},
		`{"o": {"z": 1.0, "o": "<b>"}, "l": [[1, 2]]}`:                  {"--o", `{"z":1.0,"o":"<b>"}`, "--l", "[1,2]"},
		nested(16): {nested(15)},
	} {
		if got, err := words(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q and %v", text, got, err)
		}
	}
}

func TestDoubtfulArgumentsAreRefusedWithTheReason(t *testing.T) {
	for reason, texts := range map[string][]string{
		"not JSON":       {"", "{", `{'a': 1}`, "[1,]", "[] []", "[NaN]", nested(20000)},
		"not UTF-8":      {"[\"\xff\"]"},
		"list or object": {`"a"`, "1", " null", "true"},
		"given twice":    {`{"a": 1, "a": 2}`, `{"a": 1, "\u0061": 2}`, `[{"b": {"a": 1, "a": 1}}]`},
		"deeper than 16": {nested(17), `{"a": ` + nested(16) + "}"},
		"hold null":      {`["a", null ]`},
		"names no flag":  {`{"": 1}`, `{"--": true}`, `{"a": 1, "-": 1, "b": 1}`},
	} {
		for _, text := range texts {
			if got, err := words(text); got != nil || err == nil || !strings.Contains(err.Error(), reason) {
				t.Errorf("%.80s: got %q and %v", text, got, err)
			}
		}
	}
}

func TestAnEmptyArgumentHasASize(t *testing.T) {
	if size := Size([]string{"", "", "é"}); size != 4 {
		t.Errorf("got %d", size)
	}
}

func TestAnObjectKeepsItsOrderAndEveryValue(t *testing.T) {
	key, number := rapid.StringMatching(`[a-zA-Z_é][ -~]{0,5}`), rapid.StringMatching(`-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,9})?([eE][-+]?[0-9]{1,3})?`)
	quote := func(text string) string {
		data, _ := json.Marshal(text)
		return string(data)
	}
	property.Check(t, func(t *rapid.T) {
		var members, want []string
		for _, key := range rapid.SliceOfDistinct(key, rapid.ID).Draw(t, "keys") {
			text, digits := rapid.String().Draw(t, "text"), number.Draw(t, "number")
			passed := map[string][]string{"true": {"--" + key}, quote(text): {"--" + key, text}, digits: {"--" + key, digits}}
			items := rapid.SliceOfN(rapid.SampledFrom([]string{"true", "false", "null", quote(text), digits}), 0, 3).Draw(t, "items")
			value := strings.Join(items, " ,\n")
			if len(items) != 1 {
				value = "[ " + value + " ]"
			}
			members = append(members, quote(key)+" : "+value)
			for _, item := range items {
				want = append(want, passed[item]...)
			}
		}
		if got, err := words("{" + strings.Join(members, ",") + "}"); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %q and %v, want %q", got, err, want)
		}
	})
}
