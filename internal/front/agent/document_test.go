package agent

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/property"
)

func drawObject(t *rapid.T, depth int) map[string]any {
	object := map[string]any{}
	for _, key := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "/x.y", `"`, "é"}), 0, 4).Draw(t, "keys") {
		object[key] = rapid.SampledFrom([]any{"text", "<&>\n", 1, 2.5, true, []any{}, []any{"x", 1}}).Draw(t, "leaf")
		if depth > 0 && rapid.Bool().Draw(t, "nested") {
			object[key] = drawObject(t, depth-1)
		}
	}
	return object
}

func drawDocument(t *rapid.T) *document {
	data, _ := json.MarshalIndent(drawObject(t, 3), "", "  ")
	d, err := parseDocument("a.json", data)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestChangesTurnOneDocumentIntoTheOther(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		before, after := drawDocument(t), drawDocument(t)
		before.apply(changesBetween(before, after))
		data, _ := before.bytes()
		if !json.Valid(data) || !reflect.DeepEqual(before.value(nil), after.value(nil)) {
			t.Fatalf("got %s, want %v", data, after.value(nil))
		}
	})
}

func TestTOMLKeepsItsValues(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		d := drawDocument(t)
		d.format = tomlFormat
		first, _ := d.bytes()
		again, err := parseDocument("a.toml", first)
		if err != nil {
			t.Fatal(err)
		}
		if second, _ := again.bytes(); string(first) != string(second) {
			t.Fatalf("%s became %s", first, second)
		}
	})
}

func TestAChangeGivesWayToOneMadeOutside(t *testing.T) {
	parse := func(text string) *document {
		d, err := parseDocument("a.json", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return d
	}
	changes := changesBetween(parse(`{"a": 1, "b": 1}`), parse(`{"a": 2, "b": 2, "c": {"d": 2}, "e": 2}`))
	outside := parse("\ufeff{\r\n  // mine\r\n  \"c\": 3,\r\n  \"b\": 3,\r\n  \"a\": 1\r\n}")
	outside.apply(changes)
	const want = "{\n  // mine\n  \"c\": 3,\n  \"b\": 3,\n  \"a\": 2,\n  \"e\": 2\n}"
	if got, _ := outside.bytes(); string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestAPrintedProfileLoadsFromAFile(t *testing.T) {
	for _, name := range Names() {
		builtIn, err := Load(name)
		if err != nil {
			t.Fatal(err)
		}
		file := filepath.Join(t.TempDir(), name+".toml")
		text := "\ufeff" + strings.ReplaceAll(string(builtIn.Text), "\n", "\r\n")
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		copied, err := Load(file)
		if err != nil {
			t.Fatal(err)
		}
		copied.Path, copied.Text = "", builtIn.Text
		if !reflect.DeepEqual(builtIn, copied) {
			t.Errorf("the copy of %s is %+v", name, copied)
		}
	}
}

func TestABadProfileSaysWhy(t *testing.T) {
	const dir = "program = 'a'\n[[dir]]\npath = '~/.a'\n"
	for text, want := range map[string]string{
		"":                                     "names no program",
		"program = 'a'\nhost = []":             `line 2: unknown key "host"`,
		"program = ":                           "line 1",
		"program = 'a'\nformat = 2":            "its format is 2",
		"program = 'a'\nhook = 'b'":            "not one of claude",
		dir + "state = ['../b/']":              "not a path inside",
		dir + "[[dir.file]]\nname = 'a.json'":  "needs a variable",
		dir + "[[provider]]\nkeys = ['a:b']":   "neither $VARIABLE nor",
		dir + "[[login]]\nfile = 'other.json'": "a [[login]] needs",
	} {
		if err := (&Profile{Text: []byte(text)}).parse(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func TestATOMLFileIsEditedInPlaceOrNotAtAll(t *testing.T) {
	for before, want := range map[string]string{
		"":                                     "model = \"b\"\n",
		"\uFEFF[t]\r\nmodel = 'a'\r\n":         "\uFEFFmodel = \"b\"\r\n[t]\r\nmodel = 'a'\r\n",
		"# one\nmodel='a #1'\nx = 1.0":         "# one\nmodel = \"b\"\nx = 1.0",
		"model = 'a' # two\n":                  "model = \"b\" # two\n",
		"'model' = 'a'\n":                      "",
		"x = '''\nmodel = 1\n'''\nmodel = 'a'": "",
	} {
		d, err := parseDocument("a.toml", []byte(before))
		if err != nil {
			t.Fatal(err)
		}
		d.set(keyPath{"model"}, "b")
		if got, err := d.editedTOML(); string(got) != want || (err != nil) != (want == "") {
			t.Errorf("%q became %q, %v", before, got, err)
		}
	}
}
