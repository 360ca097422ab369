package observer

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/guard"
)

// Git changes the working tree while it holds index.lock, and moves HEAD only after it has renamed
// that to the index. It carries on past a file that it cannot write, which would leave the tree
// half switched. So the observer makes that span all or nothing:
//
//   - Changes to protected files are staged in memory, and git is told that they worked.
//   - Other changes go ahead, and are noted in a journal.
//   - At the rename, staged changes are carried out if they come from trusted commits. If one
//     does not, or a change was denied, the journal is rolled back and the rename fails.
//
// A plain `git apply` takes no lock, and removes every file before it writes any. Its journal
// is rolled back at its first denial, and it can change nothing after that.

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

func (o *Observer) isIndexLock(path string) bool {
	return o.Rules.Repo != nil && strings.HasSuffix(path, "/index.lock") && paths.Parent(path) == o.Rules.Repo.Dir
}

// followCheckout sees each edit that is allowed.
func (o *Observer) followCheckout(r *request, e edit) {
	switch {
	case o.isIndexLock(e.path) && e.change == guard.Create && !e.exists():
		o.dropCheckout()
		o.checkout = &checkout{thread: r.Thread}
	case r.action != actRename && o.checksOut(r, e):
		o.checkout.journal.note(o, e)
	}
}

// followApply sees each edit before it is judged, and reports whether it comes after a rollback.
func (o *Observer) followApply(r *request, e edit) (spoiled bool) {
	c := o.checkout
	if c != nil && c.thread == r.Thread {
		return c.unlocked && c.denied && o.checksOut(r, e)
	}
	locked := c != nil && !c.unlocked
	if locked || o.Rules.Repo == nil || r.Thread == o.lastEditor {
		return false
	}
	// Only what git does counts. A shell's redirection comes from the thread that then becomes git.
	if e.change != guard.Remove && !e.exclusive || !paths.Within(e.path, o.Rules.Repo.Top) {
		return false
	}
	o.lastEditor = r.Thread
	if r.gitCommand() == "apply" {
		o.dropCheckout()
		o.checkout = &checkout{thread: r.Thread, asked: true, command: "apply", unlocked: true}
	}
	return false
}

// checksOut reports whether an edit is git's, to the working tree, under the lock.
func (o *Observer) checksOut(r *request, e edit) bool {
	c := o.checkout
	if c == nil || r.Thread != c.thread {
		return false
	}
	if repo := o.Rules.Repo; !paths.Within(e.path, repo.Top) || paths.Within(e.path, repo.Common) {
		return false
	}
	if !c.asked {
		c.asked, c.command = true, r.gitCommand()
	}
	// Where git is told to remove or move a file, the user expects a denial.
	return !slices.Contains([]string{"", "rm", "mv"}, c.command)
}

// gitCommand returns the caller's subcommand, or "" if it is not git. No security decision
// rests on that: any program can pass for git, and gets only trusted content.
func (r *request) gitCommand() string {
	program, _ := os.Readlink(r.proc("exe"))
	if name := filepath.Base(program); name != "git" && !strings.HasPrefix(name, "git-") {
		return ""
	}
	line, _ := os.ReadFile(r.proc("cmdline"))
	args := strings.Split(string(line), "\x00")[1:]
	for len(args) > 1 && strings.HasPrefix(args[0], "-") {
		if args[0] == "-C" || args[0] == "-c" {
			args = args[1:]
		}
		args = args[1:]
	}
	if len(args) == 0 {
		return ""
	}
	return args[0]
}

// noteDenial spoils the checkout that a denied edit is part of. The edit may be a worker process's.
func (o *Observer) noteDenial(r *request, e edit) {
	// Git tries to remove directories that it can well leave.
	removesDirectory := e.change == guard.Remove && e.is(unix.S_IFDIR)
	if o.checkout == nil || r.held || removesDirectory {
		return
	}
	c := o.checkout
	if !o.checksOut(r, e) && c.find(e.path) < 0 {
		return
	}
	c.denied = true
	if c.unlocked {
		c.journal.rollBack(o)
		c.journal.close()
	}
}

// endCheckout comes before the lock is renamed or removed. It returns proceed if the working tree is whole.
func (o *Observer) endCheckout(r *request) answer {
	c := o.checkout
	if c == nil || c.unlocked {
		return proceed
	}
	outcome := answer(unix.EROFS)
	if !c.denied {
		outcome = o.applyStaged(r)
	}
	if r.held {
		return outcome
	}
	c.denied = outcome != proceed
	if !c.denied {
		c.journal.close() // so that nothing is rolled back
	}
	o.dropCheckout()
	return outcome
}

// dropCheckout rolls back a checkout that cannot be completed.
func (o *Observer) dropCheckout() {
	c := o.checkout
	if c == nil {
		return
	}
	o.checkout = nil
	if c.denied || len(c.staged) > 0 {
		c.journal.rollBack(o)
	}
	c.journal.close()
	for _, step := range c.staged {
		_ = step.file.Close()
	}
}
