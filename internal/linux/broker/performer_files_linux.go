package broker

import (
	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// changeFile is for chmod and truncate.
func (pf *performer) changeFile(r *request, p *place) answer {
	if !hasPlainArguments(r) {
		return proceed
	}
	file, err := pf.view.Open(p.Path, unix.O_NOFOLLOW)
	own, isOwn := openOwnFile(r)
	if isOwn {
		defer unix.Close(own)
		// Its name may have gone to another file since.
		if err != nil || !isSameFile(file, own) {
			_ = unix.Close(file) // it may be -1
			return changeIfUnnamed(r, own)
		}
	}
	if err != nil {
		return answerFor(err)
	}
	defer unix.Close(file)
	if !r.mayActFor() {
		return proceed
	}
	return pf.changeOpenFile(r, file)
}

// hasPlainArguments is false for a chmod or truncate that the kernel refuses the caller, and would not the broker.
func hasPlainArguments(r *request) bool {
	if r.Action == notify.Truncate {
		var limit unix.Rlimit
		return unix.Prlimit(int(r.Thread), unix.RLIMIT_FSIZE, nil, &limit) == nil && r.Args[1] <= limit.Cur
	}
	return r.Flags()&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) == 0
}

// isOnPathOnly reports whether a call is fchmod on an O_PATH descriptor, whose symlink in /proc gives no access.
func isOnPathOnly(r *request) bool {
	if r.Number != unix.SYS_FCHMOD {
		return false
	}
	link := paths.StampOf(r.Caller().FDPath(r.Path().Dir))
	return link.Exists() && link.Mode&0o600 == 0
}

// openOwnFile returns an O_PATH descriptor if the call names its file by one of the caller's descriptors.
func openOwnFile(r *request) (file int, ok bool) {
	name := r.Caller().FDPath(r.Path().Dir)
	if given, isGiven := givenName(r); isGiven {
		number, own := descriptorNamed(given)
		if !own || r.HasAT(unix.AT_SYMLINK_NOFOLLOW) {
			return -1, false
		}
		name = r.Caller().Proc("fd/" + number)
	}
	file, err := unix.Open(name, unix.O_PATH|unix.O_CLOEXEC, 0)
	return file, err == nil
}

func isSameFile(a, b int) bool {
	var one, other unix.Stat_t
	if unix.Fstat(a, &one) != nil || unix.Fstat(b, &other) != nil {
		return false
	}
	return one.Dev == other.Dev && one.Ino == other.Ino
}

func changeIfUnnamed(r *request, file int) answer {
	if !hasNoName(r, file) || !r.mayActFor() {
		return proceed
	}
	return answerFor(changeAttributes(r, notify.FDPath(file)))
}

// create is for an open that would take the file if it were there. The [opener] has those that are.
// Handing a file over takes as long as making it. So this only fails the call if it would fail, and
// otherwise its receipt must show.
func (pf *performer) create(r *request, p *place) answer {
	isTaken := p.Exists() && !p.HostOnly()
	if isTaken || !r.how.Has(unix.O_CREAT) || r.how.Has(unix.O_DIRECTORY) {
		return proceed
	}
	if r.Caller().IsOutOfDescriptors() {
		return answer(unix.EMFILE)
	}
	dir, release, err := pf.view.OpenParent(p.Path)
	if err != nil {
		return answerFor(err)
	}
	defer release()
	if !endsInName(p) {
		return answer(unix.ENOENT)
	}
	if p.EndsInSlash {
		return answer(unix.EISDIR)
	}
	if err := unix.Faccessat2(dir, ".", unix.W_OK, unix.AT_EACCESS); err != nil {
		return answerFor(err)
	}
	r.mustCreate = true
	return proceed
}
