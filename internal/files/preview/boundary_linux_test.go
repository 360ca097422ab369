package preview_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/runner"
)

func (r *rig) denied(result *cordon.Result, target string) {
	r.Helper()
	r.check(slices.ContainsFunc(result.Denials, func(d cordon.Denial) bool { return strings.HasPrefix(d.Target, r.Expand(target)) }), []any{target, result})
}

func TestProtectedNamesAreNeverApplied(t *testing.T) {
	for _, observe := range []cordon.Observe{cordon.ObserveAll, cordon.ObserveOff} {
		t.Run(string(observe), func(t *testing.T) {
			onViews(t, views, func(r *rig) {
				r.Write("$WS/.mcp.json", "{}")
				r.Repo()
				r.policy.Observe = observe
				result := r.try(`set +e; echo x >.envrc; echo x >.mcp.json; echo x >.git/hooks/pre-commit; git config core.fsmonitor planted
					git init -q sub; echo x >sub/.git/hooks/pre-commit; git -C sub config core.pager planted; echo fine >fine`)
				r.denied(result, "$WS/.git/config")
				r.does(r.Apply, runner.Review{Run: result.ID})
				seen := r.Sh("cat fine .mcp.json; find . -name .envrc -o -name pre-commit; grep -rlx '.*= planted' --include=config . || true")
				r.check(seen == "fine\n{}", seen)
			})
		})
	}
}

func TestWhatIsClosedAfterTheRun(t *testing.T) {
	r := newRig(t, overlay)
	review := r.preview("echo b >a.txt; echo n >new")
	protected, hidden := review, review
	protected.Protect, hidden.Hide = []string{"new"}, []string{"a.txt"}
	r.refuses(r.Apply, protected, "new (protected)")
	r.refuses(r.Apply, hidden, "a.txt (hidden)")
	changes, err := r.Diff(t.Context(), hidden)
	r.check(err == nil && changes[0].Patch == "" && changes[1].Patch != "", changes)
	r.does(r.Apply, review)
	r.refuses(r.Undo, protected, "new (protected)")
	r.does(r.Undo, review)
}

func TestHiddenFilesAreNeitherCopiedNorChanged(t *testing.T) {
	onViews(t, views, func(r *rig) {
		r.Sh("mkdir -p sub/keys; echo SECRET >.env; echo SECRET >sub/keys/k; echo open >sub/open")
		r.check(r.try("cat .env").Stdout == "SECRET\n", "the control")
		r.policy.Files.Hide = append(r.policy.Files.Hide, ".env", "sub/keys")
		r.does(r.Discard, r.meanwhile("true", "if grep -rq SECRET ~/state/scratch 2>/dev/null; then exit 1; fi"))
		result := r.try("set +e; cat .env sub/keys/k $WS/.env; echo x >.env; rm -rf sub .env; echo n >new")
		review := runner.Review{Run: result.ID}
		changes, err := r.Diff(r.Context(), review)
		r.check(err == nil && !strings.Contains(fixture.JSON([]any{result, changes}), "SECRET"), changes)
		r.does(r.Apply, review)
		r.check(r.Sh("test ! -e sub/open; cat new .env sub/keys/k; grep -rl SECRET ~/state/previews || true") == "n\nSECRET\nSECRET\n", r.tree())
	})
}

func TestNoPolicyOpensTheRealFiles(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"inside": func(r *rig) { r.policy.Files.Write = []string{r.Workspace + "/sub"} },
		"above":  func(r *rig) { r.policy.Files.Write = []string{r.Dir + "/top"} },
		"read-only": func(r *rig) {
			r.policy.Mode, r.policy.Files.Write = cordon.ModeReadOnly, []string{r.Workspace + "/sub"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onViews(t, views, func(r *rig) {
				r.Sh("mkdir -p ~/top/ws/sub")
				r.Workspace = r.Dir + "/top/ws"
				r.policy = r.Policy()
				change(r)
				// try sees to it that they are as they were.
				result := r.try("set +e; echo f >sub/f; echo t >t; echo g >~/top/ws/sub/g; echo g >~/top/ws/g")
				r.does(r.Apply, runner.Review{Run: result.ID})
				want := "f\nt\n"
				if name == "read-only" {
					want = "f\n"
				}
				r.check(r.Sh("cat sub/f; test ! -e t || cat t") == want, result)
			})
		})
	}
}

func TestGrantsInPlace(t *testing.T) {
	onViews(t, views, func(r *rig) {
		r.policy.Ask, r.policy.Mode = true, cordon.ModeReadOnly
		result := r.try("echo b >>a.txt; echo o >$OUT/f")
		r.check(result.ExitCode == 0, result)
		r.does(r.Apply, runner.Review{Run: result.ID})
		r.check(r.Sh("cat a.txt $OUT/f") == "a\nb\no\n", r.tree())
		r.answer(false)
		r.denied(r.try("echo c >>a.txt"), "$WS/a.txt")
	})
}

func TestGitWorksInTheView(t *testing.T) {
	onViews(t, views, func(r *rig) {
		old := r.Repo().Sh("git status -s; git log --oneline")
		review := r.preview("git checkout -qb new; git mv a.txt b.txt; git commit -qm second; git remote add o https://example.test/r; git gc -q")
		r.Sh("touch a.txt; git status -s")
		r.does(r.Apply, review)
		r.check(r.Sh("touch b.txt; git status -s; git fsck; git log --format=%s new; git remote") == "second\nfirst\no\n", "the commit")
		r.does(r.Undo, review)
		r.check(r.Sh("git fsck; git status -s; git log --oneline") == old, "the undo")
		r.Sh("git rm -q --cached a.txt")
		r.refuses(r.Apply, review, ".git/index")
	})
}

func TestAGitFolderOutsideTheWorkspace(t *testing.T) {
	for name, place := range map[string]string{"subfolder": "/ws/sub", "worktree": "/linked"} {
		t.Run(name, func(t *testing.T) {
			onViews(t, views, func(r *rig) {
				r.Write("$WS/sub/s", "s")
				r.Repo().Sh("git worktree add -q ~/linked")
				git := r.Workspace + "/.git"
				r.Workspace = r.Dir + place
				r.policy = r.Policy()
				old := tree(git)
				result := r.try("echo n >n; git add n; git commit -qm second")
				r.check(differ(tree(git), old) == "" && (result.ExitCode == 0) == (r.view != moved), result)
				review := runner.Review{Run: result.ID}
				if r.does(r.Apply, review); r.view != moved {
					r.check(r.Sh("git status -s; git log --format=%s") == "second\nfirst\n", "the commit")
				}
				r.does(r.Undo, review)
				r.check(r.Sh("git status -s; git log --format=%s") == "first\n", "the undo")
			})
		})
	}
}

func TestRepositoriesComeAndGo(t *testing.T) {
	onViews(t, views, func(r *rig) {
		r.Sh("git init -q nested; echo mine >nested/.git/hooks/pre-commit; git -C nested config core.pager mine")
		old := r.tree()
		for script, then := range map[string]string{
			"mv nested else":    "grep -q mine else/.git/hooks/pre-commit; grep -q mine else/.git/config; test ! -e nested",
			"rm -rf nested":     "test ! -e nested",
			"git init -q fresh": "git -C fresh status",
			"git init -q":       "test -f .git/config; git status",
		} {
			r.Log(script)
			review := r.preview(script)
			r.does(r.Apply, review)
			r.Sh(then)
			r.does(r.Undo, review)
			r.is(old)
		}
	})
}

func TestTheFoldersAboveTheWorkspaceStay(t *testing.T) {
	onViews(t, views, func(r *rig) {
		r.Sh("mkdir -p ~/top/mid/ws ~/top/other")
		r.Workspace = r.Dir + "/top/mid/ws"
		r.policy = r.Policy()
		r.policy.Files.Write = []string{r.Dir + "/top"}
		r.try("set +e; mv ~/top/mid ~/top/away; mv ~/top/other ~/top/moved")
		r.check(r.Sh("ls ~/top") == "mid\nmoved\n", "what is above")
	})
}

func TestOnlyAHookThatWasLiveMovesAsOne(t *testing.T) {
	r := newRig(t, overlay)
	r.Sh(`git init -q n; echo live >n/.git/hooks/live; echo off >n/.git/hooks/off
		mkdir -p n/.git/modules/m/hooks; echo inert >n/.git/modules/m/hooks/inert
		ln -s $(echo link | sha256sum | cut -c-64) n/.git/hooks/link`)
	result := r.try(`mv n/.git g; cd g; chmod +x hooks/off; rm hooks/link; echo link >hooks/link
		mkdir modules/m/objects modules/m/refs; cp HEAD modules/m; mkdir ../else; mv ../g ../else/.git`)
	r.does(r.Apply, runner.Review{Run: result.ID})
	hooks := r.Sh("find else -path '*/hooks/*' ! -name '*.sample'")
	r.check(hooks == "else/.git/hooks/live\n", hooks)
}

func TestAnUndoKeepsToWhatIsProtectedInAGitFolder(t *testing.T) {
	r := newRig(t, overlay)
	r.Repo()
	review := r.preview("git branch new")
	r.does(r.Apply, review)
	protected := review
	protected.Protect = []string{".git/refs"}
	r.refuses(r.Undo, protected, "(protected)")
	r.does(r.Undo, review)
}

func TestNoHalfWorktreeIsLeft(t *testing.T) {
	onViews(t, views, func(r *rig) {
		r.Repo()
		r.does(r.Apply, runner.Review{Run: r.try("git worktree add -q -b side wt; echo work >wt/new").ID})
		seen := r.Sh("git checkout -q side; git worktree list | wc -l; cat wt/new")
		r.check(seen == "1\nwork\n", seen)
	})
}

func TestGitsSettingsWaitForRunningCommands(t *testing.T) {
	r := newRig(t, overlay)
	r.Repo()
	settings, other := r.preview("git config user.name Ann"), r.preview("echo b >a.txt")
	running, err := r.Backend.Prepare(t.Context(), r.command("true"), r.policy)
	fixture.Must(t, err)
	r.refuses(r.Apply, settings, "while a command runs")
	r.does(r.Apply, other)
	fixture.Must(t, running.Close())
	r.does(r.Apply, settings)
}
