package main

import "testing"

const grantIt = "Grant it? [y/N]"

func skillScreen(t *testing.T) *screen {
	t.Helper()
	s := newScreen(t)
	s.Home.Write("$HOME/.agents/skills/demo/SKILL.md", "---\nname: demo\ndescription: Writes a file.\n---\n")
	s.Home.Write("$HOME/.agents/skills/demo/cordon.toml", `files.write = ["~/out"]`)
	s.Home.Write("$HOME/.agents/skills/demo/run.sh", "touch ~/out/f")
	return s
}

func TestOnlyAYesAtThePromptGrantsASkill(t *testing.T) {
	t.Parallel()
	s := skillScreen(t)
	for _, answer := range []string{"", "n", "yes please"} {
		// What is typed ahead is no answer.
		s.press("cordon skill grant demo; cordon skill run demo run.sh; echo status $?\ny\n")
		s.see(grantIt)
		s.enter(answer)
		s.see("not granted", "has no grant", "status 125", "ready> ")
	}
	s.Sh("test ! -e $OUT/f")
	s.enter("cordon skill grant demo && cordon skill run demo run.sh; echo status $?")
	s.see("run.sh", "or a file changes", "write $OUT", grantIt)
	s.enter("y")
	s.see("cordon skill revoke demo", "status 0")
	s.Sh("test -e $OUT/f")
}

func TestASkillThatChangesAtThePromptIsNotGranted(t *testing.T) {
	t.Parallel()
	s := skillScreen(t)
	s.enter("cordon skill grant demo; cordon skill run demo run.sh; echo status $?")
	s.see(grantIt)
	s.Home.Write("$HOME/.agents/skills/demo/run.sh", "touch ~/out/f ~/out/g")
	s.enter("y")
	s.see("changed while it was reviewed", "has no grant", "status 125")
	s.Sh("test ! -e $OUT/f")
}
