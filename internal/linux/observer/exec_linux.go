package observer

import (
	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// Without namespaces, a directory that has a hidden place below it gets no Landlock rule: each of its other
// entries does. The observer opens what comes there later, but cannot execute a file for the command.
// A rule for the whole directory would leave the hidden file to the observer, which a command can race.

func (r *request) executes() bool {
	return r.Number == unix.SYS_EXECVE || r.Number == unix.SYS_EXECVEAT
}

// noteBlockedExec reports a program that the policy lets the command read, and that Landlock will not let it execute.
// The kernel still decides.
func (o *Observer) noteBlockedExec(r *request, p *place) {
	if !p.ShowsHost() || !p.is(unix.S_IFREG) || o.Bare.hasReadRule(p.path) {
		return
	}
	if permitted(p.path, unix.X_OK) == nil {
		o.deny(r, cordon.OpRead, p.path, cordon.RuleNewProgram)
	}
}

// hasReadRule goes by inodes, as Landlock does: a rule follows a file that is renamed or linked.
func (b *Bare) hasReadRule(path string) bool {
	if reaches(b.read, path) {
		return true
	}
	for ; path != "/"; path = paths.Parent(path) {
		if b.isTied(path) {
			return true
		}
	}
	return false
}

// isTied reports whether a file or directory got a read rule under any name.
func (b *Bare) isTied(path string) bool {
	inode := paths.StampOf(path).Inode
	for name, tied := range b.read {
		if tied == inode && deviceNear(name) == deviceNear(path) {
			return true
		}
	}
	return false
}

// deviceNear returns the device of a path, or of the nearest directory above it that is still there.
func deviceNear(path string) uint64 {
	var stat unix.Stat_t
	for unix.Lstat(path, &stat) != nil && path != "/" {
		path = paths.Parent(path)
	}
	return stat.Dev
}
