package local

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// branches leaves main checked out. The branch other changes, adds and removes protected and ordinary files.
const branches = `mkdir .vscode .claude dir; echo main | tee .vscode/settings.json .envrc .claude/gone.md dir/gone.txt >b.txt
	git add -A; git commit -qm main; git switch -qc other
	mkdir -p .zed/deep; echo other | tee .vscode/settings.json .envrc .mcp.json .zed/deep/f b.txt >new.txt; chmod +x .zed/deep/f
	git rm -qr .claude dir; git add -A; git commit -qm other; git switch -q main`

// forge makes the branch forged, with ordinary changes and a protected file that says evil.
const forge = `export GIT_INDEX_FILE=$PWD/.git/forging; git read-tree main; evil=$(echo evil | git hash-object -w --stdin)
	for f in .vscode/settings.json b.txt added/f; do git update-index --add --cacheinfo 100644,$evil,$f; done
	git update-index --force-remove dir/gone.txt
	git branch forged $(git commit-tree -p main -m forged $(git write-tree)); unset GIT_INDEX_FILE; `

// tree prints every file of the working tree, and where HEAD is.
const tree = `git rev-parse HEAD; find . -name .git -prune -o -printf '%p %m\n' | sort; grep -r --exclude-dir=.git . | sort`

func TestGitChecksOutProtectedFilesAsItDoesOutside(t *testing.T) {
	const sideBranch = "git switch -qc side; echo side >side.txt; git add -A; git commit -qm side"
	for name, c := range map[string]struct{ setup, script string }{
		"checkout":              {"", "git checkout -q other"},
		"there and back":        {"", "git switch -q other; git switch -q main; git switch -q other"},
		"an older commit":       {"git switch -q other; git branch -D main", "git checkout -q HEAD~1; git checkout -q -; git checkout -q HEAD~2"},
		"reset":                 {"", "git reset -q --hard other"},
		"restore":               {"echo edited >.envrc", "git restore .envrc"},
		"merge":                 {sideBranch, "git merge -q other -m merge"},
		"rebase":                {sideBranch + "; git switch -q other; echo more >.envrc; git commit -qam more", "git rebase -q side"},
		"stash":                 {"echo edited | tee .envrc >.vscode/settings.json", "git stash -q; grep -q main .envrc; git stash pop -q; git add -A"},
		"packed objects":        {"git gc -q --aggressive", "git checkout -q other"},
		"after gc inside":       {"", "git gc -q; git checkout -q other"},
		"stash of one path":     {"echo edited at length >.envrc", "git stash push -q -- .envrc; git diff-files --quiet; git stash pop -q; git add -A"},
		"restore from a commit": {"", "git restore -s other .envrc; if git diff-files --quiet; then exit 1; fi; git add -A"},
		"CRLF":                  {"git config core.autocrlf true", "git checkout -q other"},
	} {
		onEachTier(t, name, func(r *rig) {
			r.Repo().Sh(branches + "; " + c.setup + "\ncp -a . $OUT/copy")
			script := "set -e; export GIT_{AUTHOR,COMMITTER}_DATE='2020-01-01 0:0Z'; " + c.script
			r.works(script + "; git diff-files --quiet")
			if got, want := r.Sh(tree), r.Sh("cd $OUT/copy; "+script+"; "+tree); got != want {
				r.Errorf("got\n%s\nwant\n%s", got, want)
			}
			r.Sh("git fsck --no-dangling")
		})
	}
}

func TestCheckedOutFilesStayProtected(t *testing.T) {
	onEachTier(t, "in the same run", func(r *rig) {
		r.Repo().Sh(branches)
		for _, path := range []string{".envrc", ".mcp.json", ".zed/deep/f"} {
			r.denied("git switch -q main; git switch -q other; echo evil >"+path, "write $WS/"+path)
		}
		r.denied("git rm .envrc", "write $WS/.envrc")
		r.Sh("git diff --quiet other")
	})
}

func TestAForgedCommitBringsInNothing(t *testing.T) {
	for name, runs := range map[string][]string{
		"in one run":          {forge + "git checkout forged"},
		"in a later run":      {forge, "git checkout forged"},
		"by reset":            {forge, "git reset --hard forged"},
		"by merge":            {forge, "git merge forged"},
		"by path":             {forge, "git checkout forged -- ."},
		"after gc":            {forge + "git gc -q", "git checkout forged"},
		"behind a clean tip":  {forge + "git branch -f forged $(git commit-tree -p forged -m clean main^{tree})", "git checkout forged~1"},
		"with no ref":         {forge + "git rev-parse forged >.git/id; git branch -D forged", "git checkout $(cat .git/id)"},
		"fetched":             {"git clone -q . c; (cd c; " + forge + "); git fetch ./c forged:forged; rm -rf c", "git checkout forged"},
		"by replacing a blob": {forge + `o() { echo .git/objects/${1:0:2}/${1:2}; }; cp -f $(o $evil) $(o $(git rev-parse other:.envrc))`, "git checkout other"},
		"through a hard link": {
			"git branch linked; ln .git/refs/heads/linked .git/alias",
			forge + "git rev-parse forged >.git/id; git branch -D forged",
			"cat .git/id >.git/alias",
			"git checkout linked",
		},
	} {
		onEachTier(t, name, func(r *rig) {
			r.Repo().Sh(branches + "; echo mine >untracked")
			before := r.Sh(tree)
			last := len(runs) - 1
			for _, script := range runs[:last] {
				r.works(script)
			}
			result := r.denied(runs[last], "write $WS/.vscode/settings.json")
			r.expect(result.ExitCode != 0 && len(result.SetAside) == 0, result, "git to fail")
			if after := r.Sh(tree); after != before {
				r.Fatalf("got\n%s\nwant\n%s", after, before)
			}
			r.Sh(`test "$(git status --porcelain)" = '?? untracked'`)
		})
	}
}

func TestAGrantLetsARefusedCheckoutThrough(t *testing.T) {
	const newDirectory = `git update-index --add --cacheinfo 100644,$(echo evil | git hash-object -w --stdin),.idea/a/f
		git switch -qc forged; git commit -qm forged; git update-index --force-remove .idea/a/f; git symbolic-ref HEAD refs/heads/main`
	for name, forging := range map[string]string{"a file": forge, "a new directory": newDirectory} {
		onEachTier(t, name+" in a second run", func(r *rig) {
			r.Repo().Sh(branches)
			r.works(forging)
			r.elevate(r.run("git checkout forged"))
			r.works("git checkout forged && git diff --quiet")
		})
		onEachTier(t, name+" in place", func(r *rig) {
			r.Repo().Sh(branches)
			r.works(forging)
			result, _ := r.asking("git checkout forged", no)
			r.expect(result.ExitCode != 0 && result.Restricted, result, "a refusal")
			r.Sh("git diff --quiet main")
			result, questions := r.asking("git checkout forged; git diff-files --quiet", yes)
			r.expect(result.ExitCode == 0 && len(questions) == 1, result, "one question")
			r.Sh("git diff --quiet forged")
		})
	}
}

func TestTheUsersCommitsAreTrustedOnTopOfACommands(t *testing.T) {
	onEachTier(t, "later", func(r *rig) {
		r.Repo().Sh(branches)
		r.works("echo x >b.txt; git commit -qam inside")
		r.Sh("git switch -qc later; echo later >.envrc; git commit -qam later; git switch -q main")
		r.works("git switch -q later && git commit -qm inside --allow-empty && git switch -q other && git switch -q later")
		r.Sh("grep later .envrc")
	})
}

func TestACommitOfARunThatIsStillGoingIsNotTrusted(t *testing.T) {
	onEachTier(t, "overlapping", func(r *rig) {
		r.Repo().Sh(branches)
		wait := r.start(forge + "touch up; until test -e down; do sleep .01; done")
		r.awaitFile("up")
		r.denied("git checkout forged", "write $WS/.vscode/settings.json")
		r.works("git checkout other; touch down")
		wait()
	})
}

func TestACheckoutThatCannotBeWholeIsTakenBack(t *testing.T) {
	onOther := func(change string) string {
		return "git switch -q other; " + change + "; git add -A; git commit -qm more; git switch -q main"
	}
	const hook = `echo '{"command": "/bin/cordon hook claude || exit 2"}'`
	for name, c := range map[string]struct{ setup, script, target string }{
		"Cordon's hook":                   {hook + " >.vscode/settings.json; echo edited >b.txt", "git reset --hard", ".vscode/settings.json"},
		"Cordon's settings":               {"touch cordon.toml; git add -A; git commit -qm c", "git checkout other", "cordon.toml"},
		"an untracked file":               {"echo mine >.vscode/local; git add -A", "git reset --hard other", ".vscode/local"},
		"a symlink":                       {onOther("ln -s b.txt .exrc"), "git checkout other", ".exrc"},
		"a symlink in a new directory":    {onOther("mkdir .idea; ln -s .. .idea/up"), "git checkout other", ".idea"},
		"a file that becomes a directory": {onOther("rm .envrc; mkdir .envrc; touch .envrc/f"), "git checkout other", ".envrc"},
		"a patch":                         {"touch .a; git add .a; echo x | tee .a .envrc >b.txt; git diff >$OUT/patch; git checkout -q .", "git apply $OUT/patch >.git/log", ".envrc"},
		"a mailed patch":                  {"git format-patch -1 --stdout other >$OUT/patch", "git am $OUT/patch", ".mcp.json"},
		"from a subdirectory":             {"", "git checkout other", ".envrc"},
	} {
		onEachTier(t, name, func(r *rig) {
			r.Repo().Sh(branches + "; " + c.setup)
			if name == "from a subdirectory" {
				r.policy.Workspace += "/dir"
			}
			before := r.Sh(tree)
			result := r.denied(c.script, "write $WS/"+c.target)
			r.expect(result.ExitCode != 0, result, "git to fail")
			if after := r.Sh(tree); after != before {
				r.Fatalf("got\n%s\nwant\n%s", after, before)
			}
		})
	}
}

func TestABranchThatACommandRewroteCanBeLeftAndRestored(t *testing.T) {
	onEachTier(t, "amended", func(r *rig) {
		r.Repo().Sh(branches + "; git switch -q other; git rev-parse HEAD >.git/id")
		r.works("git commit -q --amend -m amended")
		r.works("git switch -q main")
		r.works("git reset -q --hard $(cat .git/id)")
		r.works("git reset -q --hard HEAD~ && git switch -q other")
	})
}

func TestMoreFilesAreTakenBackThanCanBeOpen(t *testing.T) {
	var limit unix.Rlimit
	fixture.Must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	fixture.Must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 512, Max: limit.Max}))
	defer func() { fixture.Must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }()
	r := newRig(t)
	r.Repo().Sh(`for i in $(seq 600); do echo $i >f$i; done; git add -A; git commit -qm many
		git switch -qc other; git rm -q f*; ln -s a.txt .envrc; git add -A; git commit -qm none; git switch -q main`)
	before := r.Sh(tree)
	r.denied("git checkout other", "write $WS/.envrc")
	if r.Sh(tree) != before {
		t.Error("the tree has changed")
	}
}
