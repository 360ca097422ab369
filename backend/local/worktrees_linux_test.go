package local

import (
	"slices"
	"testing"

	"github.com/cordon-run/cordon"
)

func TestNothingThatGitWouldRunGetsIntoANewWorktree(t *testing.T) {
	const (
		record  = ".git/worktrees/w"
		setting = `printf '[core]\nfsmonitor = evil\n' `
	)
	// Each looks for its own work at once, before any sweep.
	cases := []struct{ script, target string }{
		{setting + ">" + record + "/config.worktree", record + "/config.worktree"},
		{setting + ">f; cp f " + record + "/config.worktree", record + "/config.worktree"},
		{setting + ">f; mv f " + record + "/config.worktree", record + "/config.worktree"},
		{"exec 3>" + record + "/config.worktree; sleep .1; " + setting + ">&3", record + "/config.worktree"},
		{`printf '[core]\nfsmonitor = evil' >f; cp f ` + record + "/config.worktree", record + "/config.worktree"},
		{"echo $WS/evil >" + record + "/commondir", record + "/commondir"},
		{"rm " + record + "/commondir; echo $WS/evil >" + record + "/commondir", record + "/commondir"},
		{"echo ../../../evil/../.git >" + record + "/commondir", record + "/commondir"},
		{"rm " + record + "/commondir; " + setting + ">" + record + "/config", record + "/config"},
		{"mkdir " + record + "/hooks", record + "/hooks"},
		{"mv " + record + " r; " + setting + ">r/config.worktree; mv r " + record, record},
		{"rm -r " + record + "; ln -s $WS/evil " + record, record},
		{"echo gitdir: $WS/evil >w/.git", "w/.git"},
		{"rm w/.git; echo gitdir: $WS/evil >w/.git", "w/.git"},
		{"ln -s $WS/.git evil/link; echo gitdir: $WS/evil/link/worktrees/w >w/.git", "w/.git"},
		{"rm w/.git; ln -s ../evil w/.git", "w/.git"},
	}
	onBothTiers(t, func(r *rig) {
		r.Repo().Sh("mkdir evil")
		for _, c := range cases {
			result := r.run("git worktree add -q --detach w || exit 99; (" + c.script + ") && echo done; " +
				"grep -Rs evil w/.git " + record + " && echo planted; true")
			refused := slices.ContainsFunc(result.Denials, func(d cordon.Denial) bool { return d.Target == r.Workspace+"/"+c.target })
			r.expect(refused && result.ExitCode == 0 && result.Stdout == "", result, "a refusal of "+c.script)
			r.Sh("rm -rf w r f evil/* .git/worktrees")
		}
	})
}

func TestGitStillMakesAndMendsWorktrees(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Repo().Sh("git config extensions.worktreeConfig true; git config --worktree core.pager mine")
		for _, observe := range []cordon.Observe{cordon.ObserveAll, cordon.ObserveWrites} {
			r.policy.Observe = observe
			r.works(`git worktree add -q --detach w; test "$(git -C w config core.pager)" = mine
				git -C w config --worktree user.name Other; git worktree move w v; mv v u; git worktree repair u
				git -C u commit -qm b --allow-empty; git -C u sparse-checkout set src
				printf '[user]\nname = Third\n' >>.git/worktrees/w/config.worktree; test $(git -C u config user.name) = Third
				echo ../../ >c; cp -p c .git/worktrees/w/commondir; git -C u status >/dev/null
				rm -r u c; git init -q u; git worktree prune; rm -rf u .git/worktrees`)
		}
	})
}

func TestASettingOfANewWorktreeCanBeGranted(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Repo().Sh("git worktree add -q w")
		const script = `printf '[core]\npager = x\n' >.git/worktrees/w/config.worktree`
		r.elevate(r.denied(script, "write $WS/.git/worktrees/w/config.worktree"))
		r.works(script)
		r.Sh("grep -q pager .git/worktrees/w/config.worktree")
	})
}
