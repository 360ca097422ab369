package frontmatter

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/cordon-run/cordon/internal/base/textfmt"
)

func FuzzParse(f *testing.F) {
	for _, c := range written {
		f.Add(fenced("name: a\n" + c.matter))
	}
	for _, matter := range doubtfulTools {
		f.Add(fenced(named + matter))
	}
	for value := range toolForms {
		f.Add(fenced(named + "allowed-tools: " + value))
	}
	for file := range saved(fenced(named + "metadata: {a: [1, {b: 2025-01-02}]}")) {
		f.Add(file)
	}
	f.Add(fenced(named + laughs()))
	f.Fuzz(func(t *testing.T, file string) {
		m, err := Parse([]byte(file))
		if (m == nil) == (err == nil) {
			t.Fatalf("got %+v and %v", m, err)
		}
		if err != nil {
			return
		}
		text := strings.ToValidUTF8(string(textfmt.Decode([]byte(file))), "\ufffd")
		head, ends := strings.CutSuffix(text, m.Body)
		switch all := fmt.Sprint(*m); {
		case !ends || !strings.HasSuffix(strings.TrimRight(head, " \t\n"), "\n---"):
			t.Fatalf("the body is not all that follows a fence: %q", m.Body)
		case !utf8.ValidString(all) || len(all) > 20*len(text)+64<<10:
			t.Fatalf("not UTF-8, or out of proportion: %.1000q", all)
		case (m.Name == "" || m.Description == "") && !m.says(Fault, "it has no"):
			t.Fatalf("no word of what is missing: %+v", m)
		case m.AllowedTools != nil && (m.says(Fault, "valid YAML") || m.says(Fault, "no tool is allowed")):
			t.Fatalf("tools despite a failure: %+v", m)
		}
		for _, tool := range m.AllowedTools {
			if name, _, _ := strings.Cut(tool, "("); name == "" || strings.ContainsAny(name, " \n,)") || strings.Count(tool, "(") != strings.Count(tool, ")") {
				t.Fatalf("%q is not one tool", tool)
			}
		}
		// A listing reads only the first lines, and must see the same skill.
		if top, err := Parse([]byte(head)); err != nil || top.Name != m.Name || top.Description != m.Description || !reflect.DeepEqual(top.AllowedTools, m.AllowedTools) {
			t.Fatalf("without the body: %+v and %v", top, err)
		}
		for variant := range saved(text) {
			if got, want := content(variant), content(text); !reflect.DeepEqual(got, want) {
				t.Fatalf("%q: got %+v, want %+v", variant, got, want)
			}
		}
	})
}
