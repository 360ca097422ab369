package broker

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// Git changes the working tree while it holds index.lock, and moves HEAD only after it has renamed
// that to the index. It carries on past a file that it cannot write, which would leave the tree
// half switched. So the broker makes that span all or nothing:
//
//   - Changes to protected files are staged in memory, and git is told that they worked.
//   - Other changes go ahead, and are noted in a journal.
//   - At the rename, staged changes are carried out if they come from trusted commits. If one
//     does not, or a change was denied, the journal is rolled back and the rename fails.
//
// A plain `git apply` takes no lock, and removes every file before it writes any. Its journal
// is rolled back at its first denial, and it can change nothing after that.

// checkouts follows git's changes to the working tree, one checkout at a time.
type checkouts struct {
	*sandbox
	denier   *denier
	activity *activity
	commits  *commits
	// state is Cordon's state directory.
	state string

	// current is nil unless the index is locked, or `git apply` runs.
	current *checkout
	// lastEditor is the last thread that was found to be `git apply`, or not to be.
	lastEditor int32
	renewals   renewals
	// taken has what each protected file held before git last replaced it.
	taken map[string][]byte
}

type checkout struct {
	// thread has the lock.
	thread int32
	// command is git's, once asked is set.
	command string
	asked   bool
	staged  []stagedStep
	journal journal
	denied  bool
	// unlocked is set for `git apply`.
	unlocked bool
}

func (cs *checkouts) isIndexLock(path string) bool {
	repo := cs.rules().Repo
	if repo == nil || !strings.HasSuffix(path, "/index.lock") {
		return false
	}
	dir := paths.Parent(path)
	return dir == repo.Dir || cs.rules().HasWorktrees() && paths.Parent(dir) == repo.Common+"/worktrees"
}

func (cs *checkouts) begin(c *checkout) {
	cs.drop()
	c.journal = journal{sandbox: cs.sandbox, receipts: cs.activity.receipts, state: cs.state}
	cs.current = c
}

// followEdit sees each edit that is allowed.
func (cs *checkouts) followEdit(r *request, e edit) {
	switch {
	case cs.isIndexLock(e.Path) && e.change == guard.Create && !e.Exists():
		cs.begin(&checkout{thread: r.Thread})
	case r.Action != notify.Rename && cs.includes(r, e):
		cs.current.journal.note(e)
	}
}

// followApply sees each edit before it is judged, and reports whether it comes after a rollback.
func (cs *checkouts) followApply(r *request, e edit) (spoiled bool) {
	c, repo := cs.current, cs.rules().Repo
	if c != nil && c.thread == r.Thread {
		return c.unlocked && c.denied && cs.includes(r, e)
	}
	locked := c != nil && !c.unlocked
	if locked || repo == nil || r.Thread == cs.lastEditor {
		return false
	}
	// Only what git does counts. A shell's redirection comes from the thread that then becomes git.
	likeGit := e.change == guard.Remove || e.exclusive
	if !likeGit || !paths.Within(e.Path, repo.Top) {
		return false
	}
	cs.lastEditor = r.Thread
	if gitCommand(r.Caller()) == "apply" {
		cs.begin(&checkout{thread: r.Thread, asked: true, command: "apply", unlocked: true})
	}
	return false
}

// includes reports whether an edit is part of the current checkout: git's, and to the working tree.
func (cs *checkouts) includes(r *request, e edit) bool {
	c, repo := cs.current, cs.rules().Repo
	if c == nil || r.Thread != c.thread {
		return false
	}
	if !paths.Within(e.Path, repo.Top) || paths.Within(e.Path, repo.Common) {
		return false
	}
	if !c.asked {
		c.asked, c.command = true, gitCommand(r.Caller())
	}
	// Where git is told to remove or move a file, the user expects a denial.
	return !slices.Contains([]string{"", "rm", "mv"}, c.command)
}

// gitCommand returns a thread's subcommand, or "" if it is not git. No security decision
// rests on that: any program can pass for git, and gets only trusted content.
func gitCommand(caller notify.Thread) string {
	name := caller.Executable()
	if name != "git" && !strings.HasPrefix(name, "git-") {
		return ""
	}
	return gitSubcommand(caller.Arguments())
}

func gitSubcommand(args []string) string {
	for i := 0; i < len(args); i++ {
		switch {
		case args[i] == "-C" || args[i] == "-c":
			i++
		case !strings.HasPrefix(args[i], "-"):
			return args[i]
		}
	}
	return ""
}

// noteDenial spoils the checkout that a denied edit is part of. The edit may be a worker process's.
func (cs *checkouts) noteDenial(r *request, e edit) {
	c := cs.current
	// Git tries to remove directories that it can well leave.
	removesDirectory := e.change == guard.Remove && e.Is(unix.S_IFDIR)
	if c == nil || r.held || removesDirectory {
		return
	}
	if !cs.includes(r, e) && c.find(e.Path) < 0 {
		return
	}
	c.denied = true
	if c.unlocked {
		c.journal.rollBack()
		c.journal.clear()
	}
}

// end comes before the lock is renamed or removed. It returns proceed if the working tree is whole.
func (cs *checkouts) end(r *request) answer {
	c := cs.current
	if c == nil || c.unlocked {
		return proceed
	}
	outcome := answer(unix.EROFS)
	if !c.denied {
		outcome = cs.applyStaged(r)
	}
	if r.held {
		return outcome
	}
	c.denied = outcome != proceed
	if !c.denied {
		c.journal.clear() // so that nothing is rolled back
	}
	cs.drop()
	return outcome
}

// drop rolls back a checkout that cannot be completed.
func (cs *checkouts) drop() {
	c := cs.current
	if c == nil {
		return
	}
	cs.current = nil
	if c.denied || len(c.staged) > 0 {
		c.journal.rollBack()
	}
	c.journal.clear()
	for _, step := range c.staged {
		_ = step.file.Close()
	}
}
