package access

import (
	"os"
	"slices"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestOnlyAServedSandboxHasTheAlias(t *testing.T) {
	home := fixture.New(t)
	tenant, err := statedir.OpenTenant(home.State, "acme")
	fixture.Must(t, err)
	workspace := tenant.Workspaces + "/w"
	fixture.Must(t, os.Mkdir(workspace, 0o700))
	for name, change := range map[string]func(*cordon.Policy){
		"":                     func(*cordon.Policy) {},
		"a single run":         func(p *cordon.Policy) { p.Sandbox = "" },
		"a person's own":       func(p *cordon.Policy) { p.Workspace = home.Workspace },
		"the host's root":      func(p *cordon.Policy) { p.Files.ReadScope = cordon.ReadAll },
		"a listed place there": func(p *cordon.Policy) { p.Files.Read = []string{WorkspaceAlias + "/data"} },
	} {
		policy := cordon.Policy{Workspace: workspace, Sandbox: "s", Files: cordon.Files{Seal: []string{home.State}}}
		change(&policy)
		rules, err := Compile(policy, nil)
		fixture.Must(t, err)
		if has := slices.Contains(rules.Links, paths.Link{Path: WorkspaceAlias, Target: rules.Workspace}); has != (name == "") || rules.At(WorkspaceAlias).Write {
			t.Errorf("%q: linked %v, verdict %+v", name, has, rules.At(WorkspaceAlias))
		}
	}
}
