package observer

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/access"
	"github.com/cordon-run/cordon/internal/gitrepo"
	"github.com/cordon-run/cordon/internal/guard"
	"github.com/cordon-run/cordon/internal/paths"
)

// Git changes the working tree while it holds index.lock, and moves HEAD only after it has renamed
// that to the index. It carries on past a file that it cannot write, which would leave the tree
// half switched. So the observer makes that span all or nothing:
//
//   - Changes to protected files are staged in memory, and git is told that they worked.
//   - Other changes go ahead, and are noted in a journal.
//   - At the rename, staged changes are carried out if they come from trusted commits. If one
//     does not, or a change was denied, the journal is rolled back and the rename fails.

// maxStaged bounds the protected files of one checkout.
const maxStaged = 4096

type checkout struct {
	// thread has the lock.
	thread int32
	// asked is set once isGit is known.
	asked, isGit bool
	staged       []stagedStep
	journal      journal
	denied       bool
}

type stagedStep struct {
	edit
	guard.Step
	// file is where git writes the content.
	file *os.File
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
		c.asked, c.isGit = true, r.switchesTree()
	}
	return c.isGit
}

// switchesTree is true of git, except where it is told to remove or move a file. That is for the
// user's sake and no security decision: any program can pass for git, and gets only trusted content.
func (r *request) switchesTree() bool {
	program, _ := os.Readlink(r.proc("exe"))
	if name := filepath.Base(program); name != "git" && !strings.HasPrefix(name, "git-") {
		return false
	}
	line, _ := os.ReadFile(r.proc("cmdline"))
	args := strings.Split(string(line), "\x00")[1:]
	for len(args) > 1 && strings.HasPrefix(args[0], "-") {
		if args[0] == "-C" || args[0] == "-c" {
			args = args[1:]
		}
		args = args[1:]
	}
	return len(args) > 0 && args[0] != "rm" && args[0] != "mv"
}

// noteDenial spoils the checkout that a denied edit is part of. The edit may be a worker process's.
func (o *Observer) noteDenial(r *request, e edit) {
	if o.checkout == nil || r.held || e.change == guard.Remove && e.is(unix.S_IFDIR) {
		return
	}
	if o.checksOut(r, e) || o.checkout.find(e.path) >= 0 {
		o.checkout.denied = true
	}
}

func (c *checkout) find(path string) int {
	return slices.IndexFunc(c.staged, func(s stagedStep) bool { return s.Path == path && !s.Directory })
}

// stage takes an edit that is about to be denied, if it is one that git may make to a protected file.
func (o *Observer) stage(r *request, e edit) (outcome answer, staged bool) {
	if !o.checksOut(r, e) || !o.Guard.Tracks(e.path) || len(o.checkout.staged) >= maxStaged {
		return proceed, false
	}
	c := o.checkout
	step := stagedStep{edit: e, Step: guard.Step{Path: e.path}}
	switch {
	case r.action == actMkdir:
		step.Directory, step.Mode = true, r.masked(r.arg(r.value))
		if e.is(unix.S_IFDIR) {
			return answer(unix.EEXIST), true
		}
	case r.action == actRmdir || r.action == actUnlink && r.has(unix.AT_REMOVEDIR):
		step.Directory, step.Remove = true, true
	case r.action == actUnlink && e.is(unix.S_IFREG):
		step.Remove = true
	// A symlink is left to be denied, as the command may be able to write what it leads to.
	case r.action != actOpen || !r.how.has(unix.O_CREAT|unix.O_EXCL) || e.is(unix.S_IFLNK):
		return proceed, false
	default:
		return o.stageFile(r, step), true
	}
	c.add(step)
	return succeed, true
}

func (o *Observer) stageFile(r *request, step stagedStep) answer {
	fd, err := unix.MemfdCreate("checkout", unix.MFD_CLOEXEC)
	if err != nil {
		o.checkout.denied = true
		return answerFor(err)
	}
	step.file, step.Mode = os.NewFile(uintptr(fd), step.Path), r.masked(r.how.mode)
	o.checkout.add(step)
	o.Listener.ReturnFile(r.ID, fd, r.how.has(unix.O_CLOEXEC))
	return answered
}

// add replaces an earlier step for the same file, so that an unlink and a create are one change.
func (c *checkout) add(step stagedStep) {
	if at := c.find(step.Path); at >= 0 && !step.Directory {
		_ = c.staged[at].file.Close() // nil for a removal
		c.staged = slices.Delete(c.staged, at, at+1)
	}
	c.staged = append(c.staged, step)
}

// endCheckout comes before the lock is renamed or removed. It returns proceed if the working tree is whole.
func (o *Observer) endCheckout(r *request) answer {
	c := o.checkout
	if c == nil {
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

func (o *Observer) applyStaged(r *request) answer {
	staged := o.checkout.staged
	if len(staged) == 0 {
		return proceed
	}
	history, err := o.commits.History()
	if err != nil {
		return answerFor(err)
	}
	defer history.Close()
	outcome := proceed
	steps := make([]guard.Step, len(staged))
	for i, s := range staged {
		// The command may still have the file open, so what is judged and written is this copy.
		steps[i], err = s.read()
		granted := o.Rules.At(s.Path).Write
		if err != nil || !granted && !o.Guard.Trusts(history, steps[i]) {
			outcome = o.denyWrite(r, s.asGranted(o), access.RuleProtected)
		}
	}
	if outcome != proceed {
		return outcome
	}
	o.underWay(r)
	for _, s := range staged {
		o.touch(s.place)
	}
	if err := o.Guard.CheckOut(history, steps); err != nil {
		return answerFor(err)
	}
	for _, s := range staged {
		o.rebind(o.Rules.Root(s.Path))
		o.noteStat(s)
	}
	return proceed
}

func (s stagedStep) read() (step guard.Step, err error) {
	step = s.Step
	if s.file != nil {
		step.Content, err = io.ReadAll(io.NewSectionReader(s.file, 0, guard.MaxTracked+1))
	}
	if len(step.Content) > guard.MaxTracked {
		return step, unix.EFBIG
	}
	return step, err
}

// asGranted returns the edit for which a grant lets git run through: that of the first directory that it has to make.
func (s stagedStep) asGranted(o *Observer) edit {
	p := *s.place
	for root := o.Rules.Root(p.path); p.path != root && !paths.IsDir(paths.Parent(p.path)); {
		p.path = paths.Parent(p.path)
	}
	return edit{place: &p, change: guard.Modify}
}

// noteStat is for a file that git has looked at in memory, and that is now on disk.
func (o *Observer) noteStat(s stagedStep) {
	var inMemory, onDisk unix.Stat_t
	if s.file == nil || unix.Fstat(int(s.file.Fd()), &inMemory) != nil || unix.Lstat(s.Path, &onDisk) != nil {
		return
	}
	if o.restat == nil || len(o.restat) > maxStaged {
		o.restat = map[[gitrepo.StatSize]byte][gitrepo.StatSize]byte{}
	}
	mode := uint32(unix.S_IFREG | 0o644)
	if s.Mode&0o100 != 0 {
		mode |= 0o111
	}
	o.restat[indexStat(&inMemory, mode)] = indexStat(&onDisk, mode)
}

func indexStat(stat *unix.Stat_t, mode uint32) (data [gitrepo.StatSize]byte) {
	fields := []uint32{
		uint32(stat.Ctim.Sec), uint32(stat.Ctim.Nsec), uint32(stat.Mtim.Sec), uint32(stat.Mtim.Nsec),
		uint32(stat.Dev), uint32(stat.Ino), mode, stat.Uid, stat.Gid, uint32(stat.Size),
	}
	_, _ = binary.Encode(data[:], binary.BigEndian, fields) // they fit
	return data
}

// restatIndex mends a new index, in which git would find the checked-out files changed. Git
// keeps the old data in memory, so each later index of the run needs it too.
func (o *Observer) restatIndex(lock string) error {
	if len(o.restat) == 0 {
		return nil
	}
	file, err := paths.OpenNoLinks(lock)
	if err != nil {
		return err
	}
	defer file.Close()
	index, err := paths.ReadRegular(file, gitrepo.MaxIndex)
	if err != nil || !gitrepo.Restat(index, o.restat) {
		return err
	}
	writable, err := os.OpenFile("/proc/self/fd/"+strconv.Itoa(int(file.Fd())), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = writable.Write(index)
	return errors.Join(err, writable.Close())
}
