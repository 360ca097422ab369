package skill

import (
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestAViewShowsNoSkillThatThePolicyKeepsOut(t *testing.T) {
	h := fixture.New(t)
	h.Write("$WS/.agents/skills/odd/Skill.md", "---\nname: odd\ndescription: d\n---\n")
	h.Write("$HOME/project/SKILL.md", "---\nname: project\ndescription: d\n---\n")
	h.Write("$HOME/.agents/skills/own/SKILL.md", "---\nname: own\ndescription: d\n---\n")
	h.Sh("ln -s ~/project ~/.agents/skills/own $WS/.agents/skills/")
	set, err := Discover(t.Context(), Sources{Workspace: h.Workspace, Home: h.Dir})
	fixture.Must(t, err)
	for want, narrow := range map[string]func(*cordon.Files){
		"odd own project ": func(*cordon.Files) {},
		"own project ":     func(f *cordon.Files) { f.Hide = []string{".agents/skills/odd/Skill.md"} },
		"odd own ":         func(f *cordon.Files) { f.ReadScope = cordon.ReadListed },
	} {
		policy := h.Policy()
		narrow(&policy.Files)
		view, err := set.View(policy)
		fixture.Must(t, err)
		got := ""
		for _, s := range view.Skills {
			got += s.Name + " "
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
