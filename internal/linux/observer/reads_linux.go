package observer

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// probe judges a call that needs a file to be there, and reads none of it.
// Many programs give up at that point and never try to open the file.
func (o *Observer) probe(r *request) answer {
	p := o.locate(r, r.dir, r.path, !r.noFollow && !r.has(unix.AT_SYMLINK_NOFOLLOW))
	if p == nil || !p.exists() {
		return proceed
	}
	if o.showsMasked(p) {
		return probeMasked(r)
	}
	if o.Bare != nil && r.executes() {
		o.noteBlockedExec(r, p)
	}
	if mode := uint32(r.arg(r.value)); r.action == actAccess && mode&unix.W_OK != 0 && p.ShowsHost() && p.detour == "" &&
		(!p.Write || o.stale(r, p, true)) {
		// The host's answer, so that the program tries the write and it can be named.
		return answerFor(permitted(p.file, mode))
	}
	// What covers a hidden file can be examined, which is no denial yet.
	toUse := r.Number == unix.SYS_EXECVE || r.action == actAccess && r.arg(r.value) != unix.F_OK && p.is(unix.S_IFREG)
	if p.detour != "" || p.unseen && (!o.shown(p.path) || toUse && permitted(p.path, uint32(r.arg(r.value))) == nil) {
		return o.denyRead(r, p)
	}
	if o.stale(r, p, false) && p.path != p.start {
		return o.repeat(r, p, cordon.OpRead)
	}
	return proceed
}

// An opening is the flags and mode of a call that opens a file.
type opening struct{ flags, mode uint64 }

func (f opening) has(flags uint64) bool { return f.flags&flags == flags }

func (r *request) opensBothWays() bool { return r.how.has(unix.O_RDWR) }

func (r *request) opening() (opening, bool) {
	switch r.action {
	case actCreat:
		return opening{unix.O_CREAT | unix.O_WRONLY | unix.O_TRUNC, r.arg(r.value)}, true
	case actOpenHow:
		how := r.memory(r.arg(r.value), unix.SizeofOpenHow)
		if how == nil {
			r.lost = unix.EFAULT
			return opening{}, false
		}
		if binary.NativeEndian.Uint64(how[16:])&unix.RESOLVE_IN_ROOT != 0 {
			r.root = r.pathOf(r.descriptor(r.dir))
		}
		return opening{binary.NativeEndian.Uint64(how), binary.NativeEndian.Uint64(how[8:])}, r.root != ""
	default:
		return opening{r.arg(r.flags), r.arg(r.value)}, true
	}
}

func (o *Observer) open(r *request) answer {
	how, ok := r.opening()
	if !ok {
		return o.unplaced(r)
	}
	r.how, r.flags = how, 0 // they are not AT_ flags
	if how.has(unix.O_PATH) {
		r.noFollow = how.has(unix.O_NOFOLLOW)
		return o.probe(r)
	}
	exclusive := how.has(unix.O_CREAT | unix.O_EXCL)
	p := o.locate(r, r.dir, r.path, !how.has(unix.O_NOFOLLOW) && !exclusive)
	if p != nil && p.Write && how.has(unix.O_CREAT) {
		r.target = p // flock, for one, opens a file to read and would make it
	}
	switch {
	case p == nil && how.flags&writeFlags != 0:
		return o.unplaced(r)
	case p == nil:
		return proceed
	case how.flags&writeFlags&^unix.O_CREAT != 0 || exclusive || how.has(unix.O_CREAT) && (!p.exists() || p.hostOnly()):
		return o.openToWrite(r, p, how)
	case o.showsMasked(p) && !how.has(unix.O_DIRECTORY):
		return o.openMasked(r, p)
	case o.Bare != nil && o.Bare.StandIns[p.path] != "":
		return o.standIn(r, o.Bare.StandIns[p.path])
	case o.Bare != nil && !p.unseen && (!how.has(unix.O_DIRECTORY) || p.is(unix.S_IFDIR)):
		return o.readFor(r, p)
	case p.exists() && o.stale(r, p, false):
		return o.repeat(r, p, cordon.OpRead)
	case !p.unseen && p.detour == "" || !p.exists() || p.is(unix.S_IFLNK) || how.has(unix.O_DIRECTORY) && !p.is(unix.S_IFDIR):
		return proceed
	}
	if err := permitted(p.path, unix.R_OK); err != nil && p.unseen {
		return answerFor(err)
	}
	return o.denyRead(r, p)
}

func (o *Observer) denyRead(r *request, p *place) answer {
	target, need, rule := p.path, p.path, p.Rule
	if p.detour != "" {
		if need = p.detour; !p.unseen {
			target, rule = p.detour, o.Rules.At(p.detour).Rule
		}
	}
	switch {
	case o.Scope < Reads && o.Bare != nil && p.unseen && reaches(o.Bare.read, p.path):
		return answer(unix.EACCES) // it has come since Landlock's rules were made
	// Tools list the folders above their own, and for a scratch folder those are sealed.
	case o.Scope < Reads || rule == cordon.RuleSealed && (paths.Within(o.Rules.Workspace, target) || o.Bare != nil && slices.ContainsFunc(o.Rules.Below(target), access.Node.ShowsHost)):
		return proceed
	case !o.deny(r, cordon.OpRead, target, rule, access.Need{Op: cordon.OpRead, Path: need}):
		// A tool does without an optional file that is missing, but often stops at
		// one that it may not read.
		return answer(unix.ENOENT)
	case o.Bare == nil && (rule == cordon.RuleHostTemp || rule == cordon.RuleDevice):
		return proceed // the name is free for the command's own use
	}
	return answer(unix.EACCES)
}
