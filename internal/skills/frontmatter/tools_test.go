package frontmatter

import (
	"slices"
	"testing"
)

var toolForms = map[string]string{ // the value, and what is said of it
	"Read Bash(git add, git rm:*)":            "",
	"Read, Bash(git add, git rm:*)":           "no commas",
	`[Read, "Bash(git add, git rm:*)"]`:       "is a list",
	"\n  - Read\n  - Bash(git add, git rm:*)": "is a list",
}

func TestAllowedToolsInItsFourForms(t *testing.T) {
	for value, problem := range toolForms {
		m := parse(t, fenced(named+"allowed-tools: "+value))
		if !slices.Equal(m.AllowedTools, []string{"Read", "Bash(git add, git rm:*)"}) || !m.says(Strict, problem) {
			t.Errorf("%q: got %+v", value, m)
		}
	}
}

var doubtfulTools = []string{
	"allowed-tools: [Bash",
	"allowed-tools: Bash(git",
	"allowed-tools: Bash (git:*)",
	"allowed-tools: Bash git) (x",
	"allowed-tools: [Bash(a, b)]",
	"allowed-tools: true",
	"allowed-tools: {Bash: false}",
	"allowed-tools: [Read, [Bash]]",
	"allowed-tools: *missing",
	"allowed-tools: Read\nallowed-tools: Bash",
	"allowed_tools: Read\nallowed-tools: Bash",
	"Allowed_Tools: Bash",
	// Where the whole is not YAML, a line that looks like the key may be part of another value.
	"license: \"never closed\nallowed-tools: Bash",
	"license: \"an example:\nallowed-tools: Bash\nend: here\"\nbad: a: b",
	"license: a: b\nallowed-tools: Bash",
	"allowed-tools: Bash\n...\nallowed-tools: Read",
}

func TestAParseFailureAllowsNoToolAndSaysSo(t *testing.T) {
	for _, matter := range doubtfulTools {
		if m := parse(t, fenced(named+matter)); m.AllowedTools != nil || !m.says(Fault, "no tool is allowed") {
			t.Errorf("%q: got %+v", matter, m)
		}
	}
}

func TestOnlyTheKeyAtTheTopAllowsTools(t *testing.T) {
	for _, matter := range []string{
		"allowed-tools:",
		"# allowed-tools: Bash",
		"metadata:\n  allowed-tools: Bash",
		"license: \"a\nallowed-tools: Bash\"",
		"<<: {allowed-tools: Bash}",
		"license: &allowed-tools other\n*allowed-tools : Bash",
		"---\nallowed-tools: Bash",
	} {
		if m := parse(t, fenced(named+matter)); m.AllowedTools != nil {
			t.Errorf("%q: got %q", matter, m.AllowedTools)
		}
	}
}
