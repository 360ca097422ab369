package access

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
)

func somePath(home *fixture.Home) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		top := rapid.SampledFrom([]string{home.Workspace, home.Out, home.Dir, home.Dir + "/.ssh", home.State}).Draw(t, "top")
		return strings.Join(append([]string{top}, rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", ".envrc"}), 0, 2).Draw(t, "names")...), "/")
	})
}

// somePolicy draws a policy and compiles it. The rules are nil if it is refused.
func somePolicy(t *rapid.T, home *fixture.Home) (cordon.Policy, *Rules) {
	few := rapid.SliceOfN(somePath(home), 0, 2)
	p := home.Policy()
	p.Mode = rapid.SampledFrom([]cordon.Mode{cordon.ModeReadOnly, cordon.ModeWorkspaceWrite}).Draw(t, "mode")
	p.Files.ReadScope = rapid.SampledFrom([]cordon.ReadScope{cordon.ReadAll, cordon.ReadListed}).Draw(t, "scope")
	p.Files.Write, p.Files.Read, p.Files.Seal = few.Draw(t, "write"), few.Draw(t, "read"), []string{home.State}
	p.Files.Hide, p.Files.Protect = append(p.Files.Hide, few.Draw(t, "hide")...), append(p.Files.Protect, few.Draw(t, "protect")...)
	rules, _ := Compile(p, nil)
	return p, rules
}

func TestStateIsClosedAndRestrictionsNeverWiden(t *testing.T) {
	home := fixture.New(t)
	property.Check(t, func(t *rapid.T) {
		p, rules := somePolicy(t, home)
		p.Files.Hide, p.Files.Protect = append(p.Files.Hide, somePath(home).Draw(t, "hide")), append(p.Files.Protect, somePath(home).Draw(t, "protect"))
		narrower, err := Compile(p, nil)
		if rules == nil || err != nil {
			return
		}
		for _, path := range rapid.SliceOfN(somePath(home), 10, 10).Draw(t, "paths") {
			before, after := rules.At(path), narrower.At(path)
			if before.Write && !before.Read || paths.Within(path, home.State) && before.Read || after.Read && !before.Read || after.Write && !before.Write {
				t.Fatalf("%s: %+v, then %+v", path, before, after)
			}
		}
	})
}

func TestAProposalIsAdmittedAndMeetsItsNeeds(t *testing.T) {
	home := fixture.New(t)
	property.Check(t, func(t *rapid.T) {
		p, rules := somePolicy(t, home)
		if rules == nil {
			return
		}
		var needs []Need
		for _, path := range rapid.SliceOfN(somePath(home), 1, 6).Draw(t, "paths") {
			need := Need{Op: rapid.SampledFrom([]cordon.Op{cordon.OpRead, cordon.OpWrite}).Draw(t, "op"), Path: path, Folder: rapid.Bool().Draw(t, "folder")}
			if v := rules.At(path); !v.Read || need.Op == cordon.OpWrite && !v.Write {
				needs = append(needs, need)
			}
		}
		grant := rules.Propose(needs)
		if grant == nil {
			grant = &cordon.Grant{}
		}
		wider, err := Compile(Widen(p, *grant), nil)
		if err = errors.Join(err, rules.Admit(*grant)); err != nil || slices.Contains(slices.Concat(grant.Read, grant.Write), home.Dir) {
			t.Fatalf("%+v: %v", grant, err)
		}
		for _, need := range needs {
			v := wider.At(need.Path)
			if rules.Grantable(need.Op, need.Path) && (!v.Read || need.Op == cordon.OpWrite && !v.Write) {
				t.Fatalf("%+v does not meet %+v", grant, need)
			}
			if rules.At(need.Path).InHiddenPlace() && v.Write && !rules.At(need.Path).Write {
				t.Fatalf("%+v opens the hidden %s for writing", grant, need.Path)
			}
		}
	})
}

func TestALinkThatACommandCouldHaveMadeIsNotFollowed(t *testing.T) {
	home := fixture.New(t)
	home.Sh("ln -s $OUT planted; ln -s $OUT ~/own")
	for path, allowed := range map[string]bool{"planted": false, "planted/below": false, "~/own": true} {
		p := home.Policy()
		p.Files.Write = []string{path}
		if _, err := Compile(p, nil); (err == nil) != allowed {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestProtectionIgnoresLetterCase(t *testing.T) {
	home := fixture.New(t)
	rules, err := Compile(home.Policy(), nil)
	fixture.Must(t, err)
	if rules.At(home.Workspace+"/.VSCode/tasks.json").Write || !rules.At(home.Workspace+"/.vscode2").Write {
		t.Error("only the same name in another case should be protected")
	}
}

func TestNoise(t *testing.T) {
	home := fixture.New(t)
	rules, err := Compile(home.Policy(), nil)
	fixture.Must(t, err)
	for call, want := range map[string]bool{
		"write /usr/lib/x/__pycache__/a.pyc python3": true, "write /usr/lib/x/__pycache__2 python3": false,
		"write $HOME/.config go": true, "write $HOME/.config mkdir": false, "write $HOME/.config/go/env go": false,
		"read $HOME/.netrc pip": true, "read $HOME/.netrc cat": false, "write $HOME/.netrc pip": false,
		"connect dc.services.visualstudio.com:443 dotnet": true, "connect dc.services.visualstudio.com:443 curl": false,
	} {
		if f := strings.Fields(home.Expand(call)); rules.Ignored(cordon.Op(f[0]), f[1], f[2]) != want {
			t.Errorf("%s: want %v", call, want)
		}
	}
}

func TestAGrantForWhatGitObeysElsewhereIsExactAndShownAsProtected(t *testing.T) {
	home := fixture.New(t)
	rules, err := Compile(home.Policy(), nil)
	fixture.Must(t, err)
	for name, obeyed := range map[string]bool{
		".git/hooks/pre-commit":             true,
		".git/modules/sub/hooks/pre-commit": true,
		".git/modules/sub/config":           true,
		".git/refs/heads/main":              false,
	} {
		path := home.Out + "/" + name
		grant := rules.Propose([]Need{{Op: cordon.OpWrite, Path: path, Folder: true}})
		if grant == nil || slices.Contains(grant.Write, path) != obeyed {
			t.Errorf("%s: proposed %+v", name, grant)
		}
		if rule := rules.Lifted(cordon.Grant{Write: []string{path}})[path]; (rule == cordon.RuleProtected) != obeyed {
			t.Errorf("%s: lifts %s", name, rule)
		}
	}
}

func TestTheWorkspacesOwnNameIsNotCalledProtected(t *testing.T) {
	home := fixture.New(t).Repo()
	hooks := home.Workspace + "/.git/hooks"
	lifted := compiled(t, home.Policy()).Lifted(cordon.Grant{Write: []string{home.Workspace, hooks}})
	if lifted[home.Workspace] != cordon.RuleOutside || lifted[hooks] != cordon.RuleProtected {
		t.Errorf("it lifts %v", lifted)
	}
}
