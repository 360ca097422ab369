package observer

import (
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/guard"
)

// maxStaged bounds the protected files of one checkout.
const maxStaged = 4096

type stagedStep struct {
	edit
	guard.Step
	// file is where git writes the content.
	file *os.File
}

// buildsOnStaged reports whether an edit needs a staged step to be real, so that the host's files do not predict it.
func (o *Observer) buildsOnStaged(r *request, e edit) bool {
	return o.checksOut(r, e) && slices.ContainsFunc(o.checkout.staged, func(s stagedStep) bool {
		return paths.Within(e.path, s.Path)
	})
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
	if c.unlocked {
		return proceed, false
	}
	step := stagedStep{edit: e, Step: guard.Step{Path: e.path}}
	switch {
	case r.action == actMkdir:
		step.Directory, step.Mode = true, r.masked(r.arg(r.value))
		if e.is(unix.S_IFDIR) {
			return answer(unix.EEXIST), true
		}
		if e.exists() {
			return proceed, false // no path could be followed through it
		}
	case r.action == actRmdir || r.action == actUnlink && r.has(unix.AT_REMOVEDIR):
		step.Directory, step.Remove = true, true
	case r.action == actUnlink && e.is(unix.S_IFREG):
		step.Remove = true
	// A symlink is left to be denied, as the command may be able to write what it leads to.
	case r.action != actOpen || !r.how.has(unix.O_CREAT|unix.O_EXCL) || e.is(unix.S_IFLNK):
		return proceed, false
	case !e.exists() && (c.command == "am" || c.command == "apply"):
		return proceed, false // these look for the new file by its path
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
			outcome = o.denyWrite(r, o.grantFor(s.edit), cordon.RuleProtected)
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
	for i, s := range staged {
		o.rebind(o.Rules.Root(s.Path))
		o.noteStat(s, steps[i].Content)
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

// grantFor returns the edit for which a grant lets git run through: that of the first directory that it has to make.
func (o *Observer) grantFor(e edit) edit {
	p := *e.place
	for root := o.Rules.Root(p.path); p.path != root && !paths.IsDir(paths.Parent(p.path)); {
		p.path = paths.Parent(p.path)
	}
	return edit{place: &p, change: guard.Modify}
}
