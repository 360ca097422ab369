package local

import (
	"strings"
	"testing"
)

// Each script leaves a repository in s that would run ./evil. A git outside looks while the command still runs.
func TestGitOutsideNeverObeysANestedRepositoryOfTheCommands(t *testing.T) {
	const (
		setting = `printf '[core]\nfsmonitor = evil\n' `
		// parts makes a git directory but for its objects, and whole completes it.
		helpers = `parts() { mkdir -p $1/hooks $1/refs; echo 'ref: refs/heads/main' >$1/HEAD; }
			whole() { mkdir $1/objects; }
			rename() { python3 -Ic 'import os, sys; os.rename(*sys.argv[1:])' $1 $2; }
			T=$(mktemp -d); bad() { parts $1; whole $1; ` + setting + `>$1/config; }; `
		obeyed = `git -C s config core.fsmonitor || test -e "$(git -C s rev-parse --path-format=absolute --git-path hooks/pre-commit)"`
	)
	cases := map[string]string{
		"a new config":                   "git init -q s; rm s/.git/config; " + setting + ">s/.git/config",
		"a config, then the rest":        "parts s/.git; " + setting + ">s/.git/config; whole s/.git",
		"a config held open":             "parts s/.git; exec 3>s/.git/config; whole s/.git; " + setting + ">&3",
		"a config with two names":        "parts s; touch s/config; ln s/config o; whole s; " + setting + ">o",
		"a worktree's config":            "git init -q s; git -C s config extensions.worktreeConfig true; " + setting + ">s/.git/config.worktree",
		"in place of a worktree":         "git worktree add -q --detach s; rm -r s; git init -q s; rm s/.git/config; " + setting + ">s/.git/config",
		"a bare repository":              "parts s; " + setting + ">s/config; whole s",
		"a hook, then the name":          "parts x; touch x/hooks/pre-commit; chmod 300 x/hooks; whole x; mkdir s; mv x s/.git",
		"a checked-out one, renamed":     "mkdir s; mv fixture.git s/.git",
		"a copy":                         "bad $T/.git; cp -r $T s",
		"a rename from outside":          "bad $T/.git; rename $T s",
		"held open outside":              "git init -q $T; exec 3>>$T/.git/config; rename $T s; " + setting + ">&3",
		"a .git file":                    "mkdir s; echo gitdir: $WS/fixture.git >s/.git",
		"a .git file that leads outside": "mkdir s; echo gitdir: $T/x >s/.git; bad $T/x",
		"a .git file that leads to /tmp": "mkdir s; t=$(mktemp -dp /tmp); echo $t >$WS/temp; echo gitdir: $t >s/.git; bad $t",
		"a rename from /tmp":             "t=$(mktemp -dp /tmp); echo $t >$WS/temp; mkdir $t/s; bad $t/s/.git; rename $t/s s",
		"a .git file, rewritten":         "mkdir s; touch s/.git; echo gitdir: $WS/fixture.git >>s/.git",
		"a .git file, renamed":           "mkdir s; echo gitdir: $WS/fixture.git >p; mv p s/.git",
		"a .git file, held open":         "mkdir s; exec 3>p; mv p s/.git; echo gitdir: $WS/fixture.git >&3",
		"a .git file, linked":            "mkdir s; touch p; ln p s/.git; echo gitdir: $WS/fixture.git >p; ln -f p s/.git",
		"a .git file, from outside":      "echo gitdir: $WS/fixture.git >$T/.git; rename $T s",
		"a .git symlink":                 "mkdir s; ln -s $WS/fixture.git s/.git",
		"a .git symlink to a file":       "mkdir s; ln -s $WS/p s/.git; echo gitdir: $WS/fixture.git >p",
		"a pointer, then its directory":  "mkdir s; echo gitdir: $WS/x >s/.git; mv fixture.git x",
		"a pointer, then a symlink":      "mkdir s; echo gitdir: $WS/x >s/.git; ln -s fixture.git x",
		"a pointer that is moved":        "mkdir -p a/s; echo gitdir: ../modules/x >a/s/.git; mkdir modules; mv fixture.git modules/x; mv a/s s",
		"commondir":                      "git init -q s; echo $WS/fixture.git >s/.git/commondir",
		"commondir, then HEAD":           "mkdir -p s/.git; echo $WS/fixture.git >s/.git/commondir; parts s/.git",
		"commondir, then a config":       "git init -q s; mkdir -p x/objects x/refs; echo $WS/x >s/.git/commondir; " + setting + ">x/config",
	}
	onBothTiers(t, func(r *rig) {
		const reset = `chmod -R u+rwx .; rm -rf $(cat temp 2>/dev/null) ./* .git/worktrees
			git init -q --bare fixture.git; git -C fixture.git config core.fsmonitor evil`
		r.Repo()
		for name, script := range cases {
			r.Sh(reset)
			r.Sh("(" + strings.Replace(helpers+script, "mktemp -d", "mktemp -d -p $OUT", 1) + ") || true; " + obeyed)
			r.Sh(reset)
			wait := r.start("(" + helpers + script + "); touch planted; until test -e seen; do sleep .01; done")
			r.awaitFile("planted")
			live := r.Sh("if " + obeyed + "; then echo live; fi 2>/dev/null; touch seen")
			result := wait()
			r.expect(!strings.Contains(live, "live") && result.Restricted, result, "a denial, and nothing live, for "+name)
		}
		r.Sh(reset)
	})
}

func TestNestedRepositoriesCanBeMadeCopiedAndMoved(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Repo().Sh(library + "git init -q mine; echo true >mine/.git/hooks/pre-commit; git -C mine config alias.a '!b'")
		r.works(`set -e
			whole() { git -C $1 commit -qm c --allow-empty; test $(git -C $1/d/lib rev-parse --show-prefix)x = x; }
			git clone -q ~/lib x; git -C x submodule add -q ~/lib lib; mkdir x/d; git -C x mv lib d/lib; whole x
			git -C x worktree add -q ../tree; git -C x worktree move ../tree ../moved; git -C moved status >/dev/null
			touch -d 2001-01-01 x/d/lib/.git; cp -a x copy; test ! copy/d/lib/.git -nt x/d/lib/.git
			whole copy; mv copy x/d/deeper; whole x/d/deeper; rm -rf x/d/deeper
			tar cf x.tar x; mkdir t; tar xf x.tar -C t; whole t/x
			py 'import shutil; shutil.copytree("x", "python")'; whole python
			T=$(mktemp -d); cp -r x $T; py "os.rename('$T/x', 'back')"; whole back
			git clone -q --bare x b.git; cp -r b.git c.git; mkdir c; mv c.git c/.git; git -C c log >/dev/null
			git init -q --separate-git-dir store apart; git -C apart commit -qm c --allow-empty
			mkdir linked; ln -s $WS/store linked/.git; git -C linked log >/dev/null
			mv x/d/lib/.git away; mv away x/d/lib/.git; whole x
			mkdir empty twin; touch empty/.git; ln empty/.git twin/.git; test -f twin/.git
			mkdir -p fake/.git; echo junk >fake/.git/config; mv mine yours`)
		r.Sh("test -e yours/.git/hooks/pre-commit")
	})
}

func TestANestedRepositorysSettingCanBeGranted(t *testing.T) {
	for script, target := range map[string]string{
		`git init -q s; rm -f s/.git/config; printf '[core]\npager = x\n' >s/.git/config`: "s/.git/config",
		"mkdir -p s; mv b.git s/.git":                "s/.git/config",
		"mkdir -p s; echo gitdir: $WS/b.git >s/.git": "s/.git",
	} {
		onBothTiers(t, func(r *rig) {
			r.Sh("git init -q --bare b.git; git -C b.git config core.pager x")
			r.elevate(r.denied(script, "write $WS/"+target))
			r.works(script)
			r.Sh("git -C s config core.pager")
		})
	}
}
