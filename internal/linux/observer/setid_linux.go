package observer

import (
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// A set-ID file that root's command left behind would make anyone root, outside the sandbox.
const setID = unix.S_ISUID | unix.S_ISGID

// createsFile has the flags with which an open uses its mode.
const createsFile = unix.O_CREAT | unix.O_TMPFILE&^unix.O_DIRECTORY

// setIDRules fail root's calls that would set those bits. They go after the rules that
// notify, so that an observer can name the file.
func setIDRules() []seccomp.Rule {
	if os.Geteuid() != 0 {
		return nil
	}
	var rules []seccomp.Rule
	for _, call := range slices.Sorted(maps.Keys(shapes)) {
		s := shapes[call]
		if !s.takesMode() {
			continue
		}
		when := []seccomp.Test{seccomp.HasAny(s.value-1, setID)}
		if s.action == actOpen {
			when = append(when, seccomp.HasAny(s.flags-1, createsFile))
		}
		rules = append(rules, seccomp.Rule{Call: call, When: when, Then: seccomp.Fail(unix.EPERM)})
	}
	// Its mode is in memory, where no check holds. Programs fall back to openat.
	return append(rules, seccomp.Rule{Call: unix.SYS_OPENAT2, Then: seccomp.Fail(unix.ENOSYS)})
}

// takesMode leaves out mkdir, which ignores those bits.
func (s shape) takesMode() bool {
	return slices.Contains([]action{actChmod, actOpen, actCreat, actMknod}, s.action)
}

func (r *request) setsID() bool {
	if r.action == actOpen && !r.has(createsFile) {
		return false
	}
	return r.takesMode() && r.arg(r.value)&setID != 0 && os.Geteuid() == 0
}

// refuseSetID never lets the call proceed. It changes a directory itself, where the bits give no privilege.
func (o *Observer) refuseSetID(r *request) answer {
	if r.action == actOpen {
		r.flags = 0 // they are not AT_ flags
	}
	p := o.locate(r, r.dir, r.path, !r.has(unix.AT_SYMLINK_NOFOLLOW))
	if p == nil {
		return answer(unix.EPERM)
	}
	if r.action == actChmod && !p.exists() {
		return answer(unix.ENOENT)
	}
	if r.action != actChmod || !p.is(unix.S_IFDIR) {
		o.deny(r, cordon.OpWrite, p.path, cordon.RuleSetID)
		return answer(unix.EPERM)
	}
	e := edit{place: p, change: guard.Attributes}
	if refusal := o.refuse(r, []edit{e}, func() error { return predictFile(r, p) }); refusal != proceed {
		return refusal
	}
	if !p.Write || r.capabilities()&(1<<unix.CAP_FOWNER) == 0 && uint32(r.status("Uid", 10)) != p.stat.Uid {
		return answer(unix.EPERM)
	}
	dir, err := o.openInside(p.path, unix.O_DIRECTORY)
	if err != nil {
		return answerFor(err)
	}
	defer unix.Close(dir)
	if err := o.allow(r, e); err != nil {
		return answerFor(err)
	}
	return answerFor(unix.Fchmodat(dir, ".", uint32(r.arg(r.value))&0o7777, 0))
}
