//go:build unix

package seatbelt

import (
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestNoSpellingMakesAClosedName(t *testing.T) {
	home := fixture.New(t)
	policy := home.Policy()
	policy.Files.Protect = append(policy.Files.Protect, "keys/a", "Office", "lasst", `s+("é|.)`)
	view, err := viewOf(home, policy)
	fixture.Must(t, err)
	in := interpret(view.Profile("tag", 1234))
	for want, names := range map[bool][]string{
		false: {
			".mcp.j\u017fon", ".MCP.J\u017fON", ".v\u017fcode", "\u212aeys", "o\ufb03ce", "of\ufb01ce", "la\u00dft", "las\ufb06", "\u017f+(\"É|.)",
			"sub/.git/hoo\u212a\u017f", "sub/.git/con\ufb01g", "sub/.git/config.wor\u212atree",
		},
		true: {"sub/.mcp.json", "sub/office", "stra\u00dfe", "-mcp.j\u017fon", "\u017f\u017f", "sub/.git/refs/heads/con\ufb01g"},
	} {
		for _, name := range names {
			if in.allows("file-write-create", home.Workspace+"/"+name) != want {
				t.Errorf("%+q: want allowed to be %v", name, want)
			}
		}
	}
}
