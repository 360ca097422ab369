package access

import (
	"slices"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func compiled(t *testing.T, policy cordon.Policy, env ...string) *Rules {
	t.Helper()
	rules, err := Compile(policy, env)
	fixture.Must(t, err)
	return rules
}

func TestNoProposalOpensAPrivateFileUnannounced(t *testing.T) {
	home := fixture.New(t)
	home.Sh("mkdir -p ~/.config/a; cd ~/.config/a; echo x >token; chmod 600 token")
	rules, dir := compiled(t, home.Policy()), home.Dir+"/.config/a"
	grant := rules.Propose([]Need{{Op: cordon.OpWrite, Path: dir + "/x.lock", Folder: true}})
	if !slices.Equal(grant.Write, []string{dir + "/x.lock"}) || rules.Lifted(cordon.Grant{Write: []string{dir}})[dir] != cordon.RuleHidden {
		t.Errorf("got %+v", grant)
	}
	for path, opens := range map[string]bool{"~/.config/a": true, "~/.config": false, "~": false} {
		if compiled(t, Widen(home.Policy(), cordon.Grant{Read: []string{path}})).At(dir+"/token").Read != opens {
			t.Errorf("reading %s: want %v", path, opens)
		}
	}
}

func TestTheRuleFollowsTheCallersVariablesAndNotTheCommands(t *testing.T) {
	home := fixture.New(t)
	home.Sh("cd; mkdir -p .a conf/stripe; echo x | tee .a/f conf/stripe/f; echo _auth=FAKEKEY >conf/npm; chmod 700 .a")
	t.Setenv("XDG_CONFIG_HOME", home.Dir+"/conf")
	t.Setenv("NPM_CONFIG_USERCONFIG", home.Dir+"/conf/npm")
	rules := compiled(t, home.Policy(), "PATH="+home.Dir+"/.a", "GOCACHE="+home.Dir+"/.a")
	if rules.At(home.Dir+"/.a/f").Read || rules.At(home.Dir+"/conf/stripe/f").Read || !rules.IsMasked(home.Dir+"/conf/npm") {
		t.Error("want .a and stripe hidden, and npm masked")
	}
}

func TestSecretsStayHiddenFromAScratchFolder(t *testing.T) {
	home := fixture.New(t).Repo()
	home.Sh("echo A=1 >$OUT/.env; git remote add origin https://me:FAKEKEY@git.example.test/r; cp -r .git $OUT")
	rules := compiled(t, Move(home.Policy(), fixture.Temp(t)))
	for path, readable := range map[string]bool{
		"$OUT/.env": false, "$OUT/.git/config": false, "$WS/.git/config": false, "$WS/.git/HEAD": true,
	} {
		if rules.At(home.Expand(path)).Read != readable {
			t.Errorf("%s: want %v", path, readable)
		}
	}
}

func TestALinkInTheRepositoryGetsNoMaskedViewOfAPrivateFile(t *testing.T) {
	home := fixture.New(t).Repo()
	home.Sh(`printf '[a]\ntoken = FAKEKEY\npin = 1234\n' >~/.acme; chmod 600 ~/.acme
		mkdir -p .git/modules/m; touch .git/modules/m/HEAD; ln -s ~/.acme .git/modules/m/config`)
	rules := compiled(t, home.Policy())
	if rules.IsMasked(home.Dir+"/.acme") || rules.At(home.Dir+"/.acme").Read {
		t.Error("it is shown")
	}
}

func TestNoMaskedCopyStandsInAWorkingTree(t *testing.T) {
	home := fixture.New(t).Repo()
	home.Sh("echo _auth=FAKEKEY >npmrc; ln -s $WS/npmrc ~/.npmrc")
	rules := compiled(t, home.Policy())
	if rules.IsMasked(home.Workspace+"/npmrc") || rules.At(home.Workspace+"/npmrc").Read {
		t.Error("git could commit the copy")
	}
}
