package broker

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/fileview"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/linux/tripwire"
)

type place = fileview.Place

// A request is a waiting call, and what the broker has found out about it so far.
type request struct {
	notify.Request
	findings
	// from is the listener, unless trip is set.
	from     source
	listener seccomp.Listener
}

type findings struct {
	// trip is set for a read that is under way, which the broker can fail and cannot make.
	trip tripwire.Kind
	// how is set for a call that opens a file.
	how notify.Opening
	// held is set once the call is to wait for a person, whatever else is said of it.
	held bool
	// changing is set once the call is allowed to change something. target is what it
	// makes or opens, and source what it renames or links.
	changing       bool
	target, source *place
	// edited is the place of the last edit that was allowed.
	edited *place
	// nowhere is set for a change whose path leads to no file with a name. deadEnd is that path.
	nowhere bool
	deadEnd notify.PathArg
	// mustCreate is set for an open that nothing keeps from making its file, and that would also open another.
	mustCreate bool
	// alone is set if the receipts were settled when the call came.
	alone bool
	// contested is set if another call that is under way can make the same name.
	contested bool
}

// waiting reports whether the caller still waits, and so whether what was read about it was really its own.
func (r *request) waiting() bool { return r.from.Waiting(r.ID) }

// mayActFor must hold before the broker does a call's work. It comes after all has been read from the caller.
func (r *request) mayActFor() bool { return !r.held && r.trip == 0 && r.waiting() }

// returnFile ends an open with a copy of fd.
func (r *request) returnFile(fd int) answer {
	r.listener.ReturnFile(r.ID, fd, r.how.Has(unix.O_CLOEXEC))
	return answered
}

// returnValue ends the call with a result other than zero.
func (r *request) returnValue(value int) answer {
	r.listener.ReturnValue(r.ID, value)
	return answered
}

// handOver is returnFile that closes fd.
func (r *request) handOver(fd int) answer {
	r.listener.HandOver(r.ID, fd, r.how.Has(unix.O_CLOEXEC))
	return answered
}

// An answer is an error number for the call, or one of the constants.
type answer int

const (
	succeed  answer = 0  // without running the call
	proceed  answer = -1 // the kernel decides
	answered answer = -2 // already, or later by a goroutine
	// restart is the kernel's ERESTARTNOINTR. It is only for a caller with a signal or a stop pending.
	restart answer = 513
)

func answerFor(err error) answer {
	if err == nil {
		return succeed
	}
	errno := unix.EIO
	errors.As(err, &errno)
	return answer(errno)
}

func reply(to source, id uint64, a answer) {
	switch a {
	case answered:
	case proceed:
		to.Continue(id)
	default:
		to.Return(id, unix.Errno(a))
	}
}
