package frontmatter

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
)

// named is front matter that lacks nothing.
const named = "name: a\ndescription: d\n"

func fenced(matter string) string { return "---\n" + matter + "\n---\nBody\n" }

func parse(t *testing.T, file string) *Matter {
	t.Helper()
	m, err := Parse([]byte(file))
	if err != nil {
		t.Fatalf("%.200q: %v", file, err)
	}
	return m
}

// says reports whether a problem has the weight and the words, or for "" that there is none.
func (m *Matter) says(weight Weight, words string) bool {
	if words == "" {
		return len(m.Problems) == 0
	}
	return slices.ContainsFunc(m.Problems, func(p Problem) bool { return p.Weight == weight && strings.Contains(p.Text, words) })
}

var written = []struct {
	matter, description string
	weight              Weight
	problem             string
}{
	{"description: Plain # a comment", "Plain", 0, ""},
	{`description: "Use when: a \"b\""`, `Use when: a "b"`, 0, ""},
	{"description: 'It''s'", "It's", 0, ""},
	{"description: one\n  two", "one two", 0, ""},
	{"description: >-\n  one:\n  two", "one: two", 0, ""},
	{"description: |\n  one\n  ---\n  name: two", "one\n---\nname: two", 0, ""},
	{"description: 1.10", "1.10", 0, ""},
	{"license: &text MIT\ndescription: *text", "MIT", 0, ""},
	{"description: Use when: asked", "Use when: asked", Fault, "put it in quotes"},
	{"description: Use when: asked\n  or: told\n# comment\nlicense: MIT", "Use when: asked or: told", Fault, "put it in quotes"},
	{"description: See\nhttps://a.test", "See https://a.test", Fault, "not valid YAML"},
	{`description: "Say "hi" now"`, `Say "hi" now`, Fault, "not valid YAML"},
	{"description: `tool` does it", "`tool` does it", Fault, "not valid YAML"},
	{"description: >\n\tone\n\ttwo", "one two", Fault, "not valid YAML"},
	{"description:tight", "tight", Fault, "not valid YAML"},
	{"description: [TODO: fill in]", "[TODO: fill in]", Fault, "not text"},
	{"description: caf\xe9", "caf\ufffd", Fault, "not UTF-8"},
	{"Description: d", "d", Fault, "should be written description"},
	{"description: first\ndescription: last", "last", Fault, "given twice"},
	{"...\ndescription: d", "d", Fault, "not valid YAML"},
	{"description:", "", Fault, "no description"},
	{"description: d\nversion: 1", "d", Strict, `no key "version"`},
	{"description: d\nlicense: [MIT]", "d", Strict, "license is not text"},
	{"description: d\nmetadata: text", "d", Strict, "not a map"},
}

func TestFrontMatterAsPeopleWriteIt(t *testing.T) {
	for _, c := range written {
		m := parse(t, fenced("name: a\n"+c.matter))
		if m.Name != "a" || m.Description != c.description || m.Body != "Body\n" || !m.says(c.weight, c.problem) {
			t.Errorf("%q: got %+v", c.matter, m)
		}
	}
}

func TestFences(t *testing.T) {
	for file, body := range map[string]string{
		"---\n" + named + "---":                    "",
		"--- \n" + named + "---\t\nBody":           "Body",
		"\n\n---\n" + named + "---\nBody":          "Body",
		"---\n" + named + "---\n---\nname: b\n---": "---\nname: b\n---",
	} {
		if m := parse(t, file); m.Name != "a" || m.Body != body || m.says(Fault, "blank space") != (file[0] == '\n') {
			t.Errorf("%q: got %+v", file, m)
		}
	}
}

func TestAFileThatDescribesNoSkillFails(t *testing.T) {
	for reason, files := range map[string][]string{
		"does not start": {"", "\xff\xfe", "# Title\n" + fenced(named), "----\n" + named + "---\n"},
		"no closing":     {"---", "---\n" + named, "---\n" + named + " ---\n"},
		"neither":        {"---\n---\n", fenced("- a"), fenced("just words"), fenced("allowed-tools: Bash")},
	} {
		for _, file := range files {
			m, err := Parse([]byte(file))
			if m != nil || err == nil || !strings.Contains(err.Error(), reason) || errors.Is(err, ErrOpen) != (reason == "no closing") {
				t.Errorf("%q: got %+v and %v", file, m, err)
			}
		}
	}
}

func TestMetadataIsKeptAsItWasTyped(t *testing.T) {
	m := parse(t, fenced(named+`metadata:
  author: me
  version: 1.10
  updated: 2025-01-02
  tags: [a, b]
  needs:
    bins:
      - jq
    os: linux`))
	want := map[string]string{"author": "me", "version": "1.10", "updated": "2025-01-02", "tags": "[a, b]", "needs": "{bins: [jq], os: linux}"}
	if !maps.Equal(m.Metadata, want) || len(m.Problems) != 4 || !m.says(Strict, `"updated"`) {
		t.Errorf("got %+v", m)
	}
}

func TestLengthsAreInCharacters(t *testing.T) {
	for key, most := range map[string]int{"name": 64, "description": 1024, "compatibility": 500} {
		for length, problem := range map[int]string{most: "", most + 1: "characters"} {
			others := strings.Replace(named, key, "#", 1)
			if m := parse(t, fenced(others+key+": "+strings.Repeat("語", length))); !m.says(Strict, problem) {
				t.Errorf("%s of %d: %v", key, length, m.Problems)
			}
		}
	}
}

func TestNames(t *testing.T) {
	for problem, names := range map[string][]string{"": {"a", "pdf-2", "café", "7"}, "lower-case": {"PDF", "aBc", "a_b", "a b", "-a", "a-", "a--b", "a/b"}} {
		for _, name := range names {
			if m := parse(t, fenced("description: d\nname: "+name)); m.Name != name || !m.says(Strict, problem) {
				t.Errorf("%q: got %+v", name, m)
			}
		}
	}
}
