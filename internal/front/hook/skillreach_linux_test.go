package hook

import "testing"

func TestOnlyAPathLeadsToASkill(t *testing.T) {
	for text, leads := range map[string]bool{
		"python3 .claude/skills/test/scripts/a.py":            true,
		"for s in .claude/skills/*; do sh $s/a.sh; done":      true,
		"S = test\nall: ; sh .claude/skills/$(S)/a.sh":        true,
		"cd .claude/skills && cd test && make":                true,
		"cd .claude/skills/pdf && make -C ../test":            true,
		`run(os.path.join(".claude", "skills", "test", "a"))`: true,
		"# We have skills too.\ntest: ; pytest":               false,
		`{"keywords": ["skills"], "scripts": {"test": "x"}}`:  false,
		"test: ; pytest\npdf: ; sh .claude/skills/pdf/a.sh":   false,
		"ls .claude/skills && make":                           false,
	} {
		if got := (Reach{text}).Names("/ws/.claude/skills/test"); got != leads {
			t.Errorf("%q: got %t", text, got)
		}
	}
}
