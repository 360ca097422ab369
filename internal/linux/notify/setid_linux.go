package notify

import (
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// A set-ID file that root's command left behind would make anyone root, outside the sandbox.
const setID = unix.S_ISUID | unix.S_ISGID

// createsFile has the flags with which an open uses its mode.
const createsFile = unix.O_CREAT | unix.O_TMPFILE&^unix.O_DIRECTORY

// setIDRules fail root's calls that would set those bits. They go after the rules that
// notify, so that a listener can name the file.
func setIDRules() []seccomp.Rule {
	if os.Geteuid() != 0 {
		return nil
	}
	var rules []seccomp.Rule
	for _, call := range slices.Sorted(maps.Keys(shapes)) {
		s := shapes[call]
		if !s.action.takesMode() {
			continue
		}
		when := []seccomp.Test{seccomp.HasAny(s.value-1, setID)}
		if s.action == Open {
			when = append(when, seccomp.HasAny(s.flags-1, createsFile))
		}
		rules = append(rules, seccomp.Rule{Call: call, When: when, Then: seccomp.Fail(unix.EPERM)})
	}
	// Its mode is in memory, where no check holds. Programs fall back to openat.
	return append(rules, seccomp.Rule{Call: unix.SYS_OPENAT2, Then: seccomp.Fail(unix.ENOSYS)})
}

// takesMode leaves out mkdir, which ignores those bits.
func (a Action) takesMode() bool {
	return slices.Contains([]Action{Chmod, Open, Creat, Mknod}, a)
}

// SetsID reports whether the call would make a set-ID file of root's. It goes by the registers alone.
func (r *Request) SetsID() bool {
	if r.Action == Open && r.Flags()&createsFile == 0 {
		return false
	}
	return r.Action.takesMode() && r.Value()&setID != 0 && os.Geteuid() == 0
}
