package frontmatter

import (
	"fmt"
	"strings"
	"testing"
)

func laughs() string {
	matter := "l0: &l0 [ha, ha]\n"
	for i := 1; i <= 40; i++ {
		matter += fmt.Sprintf("l%d: &l%[1]d [*l%d, *l%[2]d]\n", i, i-1)
	}
	return matter + "metadata: {all: *l40}\nlicense: *l40\nallowed-tools: *l40"
}

// Each of these would exhaust the memory, the stack or the test's time if it were read naively.
func TestHugeFrontMatterStaysInProportion(t *testing.T) {
	fill := func(size int, unit string) string { return strings.Repeat(unit, size/len(unit)) }
	const whole, half = 1 << 20, 1 << 19
	for name, matter := range map[string]string{
		"billion laughs":   laughs(),
		"alias to itself":  "metadata: &m {a: *m}",
		"one long line":    "license: " + fill(whole, "x "),
		"many keys":        fill(whole, "k: v\n"),
		"many bad keys":    fill(whole, "k: a: b\n"),
		"many comments":    fill(whole, "# c\n"),
		"deep lists":       "metadata: {a: " + fill(9000, "[") + fill(9000, "]") + "}",
		"too deep":         "metadata: " + fill(whole, "["),
		"too deep a block": "metadata:\n  " + fill(whole, "- "),
		"one alias often":  "x: &x {a: [" + fill(half, "b,") + "]}\n" + fill(half, "metadata: *x\n"),
		"one key often":    fill(half, "license: []\n") + "license: [" + fill(half, "b, ") + "]",
	} {
		t.Run(name, func(t *testing.T) {
			m := parse(t, fenced(named+matter))
			if m.Name != "a" || m.Description != "d" || m.AllowedTools != nil || len(m.Problems) > 150 || len(fmt.Sprint(m.Metadata, m.License)) > 2*len(matter) {
				t.Errorf("got %.300s", fmt.Sprint(m))
			}
		})
	}
}

func TestHarmlessProblemsDoNotCrowdOutAFault(t *testing.T) {
	if m := parse(t, fenced("name: a\n"+strings.Repeat("other: key\n", 100))); !m.says(Fault, "no description") {
		t.Errorf("got %v", m.Problems)
	}
}
