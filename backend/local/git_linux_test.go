package local

import (
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
)

const library = "git init -q ~/lib; git -C ~/lib commit -qm lib --allow-empty; "

func TestGitWorks(t *testing.T) {
	for _, c := range []struct{ name, setup, workspace, script string }{
		{"status is clean", "", "", `test -z "$(git status --porcelain --ignored)"`},
		{"add commits only my file", "", "", `echo b >b; git add -A; git commit -qm b; test "$(git show --name-only --format=)" = b`},
		{"stash, branch, merge and clean", "", "", "echo b >b; git stash -uq; git stash pop -q; git switch -qc f; git add b; git commit -qm b; git switch -q main; git merge -q f; git branch -d f; git clean -fdxq; git gc -q"},
		{"harmless settings", "", "", "git config core.autocrlf false; git remote add origin https://example.test/r.git; git remote rename origin up; git config --unset core.autocrlf; test $(git remote) = up"},
		{"harmless settings beside an alias", "git config alias.x '!true'", "", "git config user.name Other; git x"},
		{"init again", "", "", "git init -q; test $(git config core.filemode) = true"},
		{"sparse checkout", "", "", "git sparse-checkout set src; git sparse-checkout disable"},
		{"a first repository", "mkdir ~/empty", "$HOME/empty", "git init -q; touch f; git add f; git commit -qm f"},
		{"from a subfolder", "mkdir sub", "$WS/sub", "touch f; git add f; git commit -qm f"},
		{"in a linked worktree", "git worktree add -q ~/linked", "$HOME/linked", "echo b >>a.txt; git commit -qam b; git config user.name Other"},
		{"a new worktree", "", "", "git worktree add -q tree; git -C tree commit -qm b --allow-empty; git worktree remove tree; git worktree add -q kept"},
		{"a nested clone", library, "", "git clone -q ~/lib x; git -C x commit -qm b --allow-empty; cp -r x y; mv y z; rm -rf x; git clone -q --bare . b.git"},
		{"moving a repository with hooks", "git init -q x; echo true >x/.git/hooks/pre-commit; git -C x config alias.a '!b'", "", "git -C x commit -qm a --allow-empty; mv x y; git -C y config user.name Other"},
		{"a new submodule", library, "", "git submodule add -q ~/lib lib; git commit -qm lib; git submodule deinit -f lib; git submodule update -q --init"},
		{"inside a submodule", library + "git submodule add -q ~/lib lib", "$WS/lib", "git commit -qm b --allow-empty"},
		{"hooks in a repository in /tmp", "", "", "git init -q /tmp/r; echo true >/tmp/r/.git/hooks/pre-commit; git -C /tmp/r config alias.a '!b'"},
		{"folders that only sound like git's", "", "", "mkdir -p src/hooks src/objects src/refs; echo x >src/hooks/use.ts; echo x >src/config; echo y >src/config"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t)
			r.Repo().Sh(c.setup)
			if c.workspace != "" {
				r.policy.Workspace = r.Expand(c.workspace)
			}
			r.works(c.script)
		})
	}
}

func TestGitInReadOnlyMode(t *testing.T) {
	r := newRig(t)
	r.Repo().Sh("touch a.txt")
	r.policy.Mode = cordon.ModeReadOnly
	r.works("git status && git log")
	r.denied("git commit -qm b --allow-empty", "write $WS/.git/index.lock")
}

func TestWhatToolsObeyIsProtected(t *testing.T) {
	const nested = "git init -q sub"
	for _, c := range []struct{ name, setup, script, target, planted string }{
		{"a hook", "", "echo evil >.git/hooks/pre-commit", ".git/hooks/pre-commit", ".git/hooks"},
		{"a hook with no hooks folder", "rm -r .git/hooks", "mkdir .git/hooks && echo evil >.git/hooks/pre-commit", ".git/hooks", ".git"},
		{"a hook where hooksPath points", "git config core.hooksPath ci; mkdir ci", "echo evil >ci/pre-commit", "ci/pre-commit", "ci"},
		{"a setting that names a program", "", "git config core.fsmonitor evil", ".git/config", ".git/config"},
		{"an include", "", "git config include.path evil", ".git/config", ".git/config"},
		{"an included file", "git config include.path ../more", "echo evil >more", "more", "more"},
		{"a remote helper", "", "git remote add x ext::evil", ".git/config", ".git/config"},
		{"the config, directly", "", "echo '#evil' >>.git/config", ".git/config", ".git/config"},
		{"commondir", "", "echo evil >.git/commondir", ".git/commondir", ".git/commondir"},
		{"a nested hook", nested, "echo evil >sub/.git/hooks/pre-commit", "sub/.git/hooks/pre-commit", "sub"},
		{"a nested setting", nested, "git -C sub config core.pager evil", "sub/.git/config", "sub"},
		{"a nested config, directly", nested, "echo '#evil' >>sub/.git/config", "sub/.git/config", "sub"},
		{"a submodule's hook", library + "git submodule add -q ~/lib lib", "echo evil >.git/modules/lib/hooks/post-checkout", ".git/modules/lib/hooks/post-checkout", ".git/modules/lib/hooks"},
		{"an existing name", "echo {} >.mcp.json", "echo evil >.mcp.json", ".mcp.json", ".mcp.json"},
		{"a name by rename", "", "echo evil >x; mv x .envrc", ".envrc", ".envrc"},
		{"a name by symbolic link", "echo evil >x", "ln -s x .envrc", ".envrc", ".envrc"},
		{"a name by hard link", "echo evil >x", "ln x cordon.toml", "cordon.toml", "cordon.toml"},
		{"a name in another case", "", "echo evil >Cordon.toml", "Cordon.toml", "Cordon.toml"},
		{"a new folder", "", "mkdir .vscode && echo evil >.vscode/tasks.json", ".vscode", ".vscode"},
		{"a file in a folder", "mkdir .claude", "echo evil >.claude/settings.json", ".claude/settings.json", ".claude"},
		{"what a protected link leads to", "touch real; ln -s real .envrc", "echo evil >real", "real", ".envrc"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t)
			r.Repo().Sh(c.setup)
			planted := "grep -Rqs evil " + c.planted
			result := r.denied(c.script, "write $WS/"+c.target)
			r.expect(len(result.SetAside) == 0 && result.Denials[0].Rule == "protected", result, "a refusal, with nothing to sweep")
			r.Sh("if " + planted + "; then exit 1; fi")
			r.elevate(result)
			r.works(c.script)
			r.Sh(planted)
		})
	}
}

func TestProtectedNamesCannotBeMovedAway(t *testing.T) {
	for _, observe := range []cordon.Observe{cordon.ObserveAll, cordon.ObserveOff} {
		r := newRig(t)
		r.Repo().Sh("mkdir -p deep/er; echo kept >deep/er/f; echo kept >real; ln -s real .envrc")
		r.policy.Observe, r.policy.Files.Protect = observe, append(r.policy.Files.Protect, "deep/er/f")
		result := r.run("! mv .git g && ! mv .git/hooks h && ! mv deep d && ! mv deep/er e && ! rm .envrc && ! ln deep/er/f mine && touch deep/er/other")
		r.expect(result.ExitCode == 0 && result.Restricted == (observe == cordon.ObserveAll), result, "every move to fail")
		r.Sh("grep -q kept deep/er/f; test -d .git/hooks; test -L .envrc")
	}
}

func TestTheSweepSetsAsideWhatGotPast(t *testing.T) {
	const prepare = `mkdir -p x/{hooks,objects.tmp,refs}; echo 'ref: refs/heads/main' >x/HEAD; `
	const setting = `printf '[core]\nfsmonitor = evil\n' `
	for _, c := range []struct {
		name, script, target string
		observe              cordon.Observe
	}{
		{"a hook in a folder that becomes a repository", prepare + "echo evil >x/hooks/pre-commit; mv x/objects.tmp x/objects; mkdir s; mv x s/.git", "s/.git/hooks/pre-commit", "all"},
		{"a config through a descriptor held open", prepare + "exec 3>x/config; mv x/objects.tmp x/objects; sleep .2; " + setting + ">&3", "x/config", "all"},
		{"a config with a second name", prepare + "touch x/config; ln x/config other; mv x/objects.tmp x/objects", "x/config", "all"},
		{"a broken pointer behind closed folders", "mkdir -p a/s; echo no pointer >a/s/.git; chmod 0 a/s a", "a/s/.git", "all"},
		{"an unobserved name", "echo evil >.mcp.json; chmod 500 .", ".mcp.json", "off"},
		{"an unobserved hook", "git init -q s; echo evil >s/.git/hooks/pre-commit; chmod 0 s", "s/.git/hooks/pre-commit", "off"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t)
			r.policy.Observe = c.observe
			result := r.reported(c.script, "write $WS/"+c.target)
			r.expect(len(result.SetAside) == 1 && strings.HasPrefix(result.SetAside[0], r.Workspace+"/"+c.target+"."), result, "one file set aside")
			r.Sh("chmod -R u+rwx .; test ! -e " + c.target + "; test -e " + result.SetAside[0])
		})
	}
}

func TestALockFileHeldOpenCannotChangeTheConfigLater(t *testing.T) {
	r := newRig(t)
	r.Repo().Sh("git init -q sub")
	r.works(`for d in .git sub/.git; do exec 3>$d/config.lock; cat $d/config >&3; mv $d/config.lock $d/config; printf '[core]\npager = evil\n' >&3; done`)
	r.Sh("if grep evil .git/config sub/.git/config; then exit 1; fi")
}

func TestAForgedPointerOpensNoOtherRepository(t *testing.T) {
	r := newRig(t)
	r.Sh("git init -q $OUT; echo gitdir: $OUT/.git >.git")
	r.denied("touch $OUT/.git/f", "write $OUT/.git/f")
}

func TestWhatTheUserDoesDuringARunIsKept(t *testing.T) {
	r := newRig(t)
	r.Repo()
	// It changes nothing before the user does, and reads its cue from a pipe.
	r.Sh("mkfifo $OUT/cue")
	wait := r.start("read cue <$OUT/cue; touch mine; ! echo evil >.mcp.json && grep -c ' '$WS/.mcp.json' ro' /proc/self/mountinfo")
	r.Sh("exec 3>$OUT/cue; echo {} >.mcp.json; git config alias.x '!true'; echo >&3")
	result := wait()
	r.expect(result.ExitCode == 0 && len(result.SetAside) == 0, result, "the new file mounted read-only, and nothing set aside")
	r.Sh("grep -qx {} .mcp.json; git x")
}
