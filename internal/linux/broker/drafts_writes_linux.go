package broker

import (
	"bytes"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/tracer"
)

// A stoppedWriter is the source of a write that the tracer reports. Its thread is stopped meanwhile.
type stoppedWriter struct {
	thread  int
	outcome chan unix.Errno
}

func (s stoppedWriter) Waiting(uint64) bool { return tracer.Stopped(s.thread) }
func (s stoppedWriter) Continue(id uint64)  { s.Return(id, 0) }

func (s stoppedWriter) Return(_ uint64, errno unix.Errno) {
	select {
	case s.outcome <- errno:
	default: // it has an answer already
	}
}

// awaitWriteVerdict is for the tracer. It waits while a person decides.
func (b *Broker) awaitWriteVerdict(call seccomp.Call) unix.Errno {
	writer := stoppedWriter{thread: int(call.Thread), outcome: make(chan unix.Errno, 1)}
	b.mu.Lock()
	b.judgeWrite(call, writer)
	b.mu.Unlock()
	for {
		select {
		case errno := <-writer.outcome:
			return errno
		case <-time.After(gather):
			if !writer.Waiting(0) {
				return 0
			}
		}
	}
}

// noteClosing is for the tracer. Once a descriptor is closed, nothing tells which file it was.
func (b *Broker) noteClosing(call seccomp.Call) {
	b.mu.Lock()
	defer b.mu.Unlock()
	closed := b.drafts.behind(b.begin(call, traced{}), int(int32(call.Args[0])))
	for _, d := range b.drafts.all {
		if d == closed {
			d.closer = call.Thread
		} else if d.closer == call.Thread {
			d.closer = 0
		}
	}
}

// judgeWrite is [Broker.serve] for a write, a close or an exit by a process that may have a draft.
func (b *Broker) judgeWrite(call seccomp.Call, writer stoppedWriter) {
	if b.finished {
		writer.Continue(call.ID)
		return
	}
	r := b.begin(call, writer)
	outcome := b.writes.judgeTraced(r)
	if r.held {
		b.holds.keep(call, writer, func() { b.judgeWrite(call, writer) })
		return
	}
	if !b.drafts.concern(r) {
		b.signals.tracer.Unwatch(writer.thread, tracer.Writing)
	}
	reply(writer, call.ID, outcome)
}

// concern reports whether the tracer has to go on watching the caller.
func (ds *drafts) concern(r *request) bool {
	if slices.ContainsFunc(ds.all, func(d *draft) bool { return d.inUse }) {
		return true
	}
	process := r.Caller().Process()
	return ds.failing[process] || len(ds.pendingFor(process)) > 0
}

func (ds *drafts) pendingFor(process int) (pending []*draft) {
	for _, d := range ds.all {
		if d.owner == process && d.pending() && !ds.granted(d) {
			pending = append(pending, d)
		}
	}
	return pending
}

func (w *writes) judgeTraced(r *request) answer {
	if fd, writes := tracer.Written(r.Call); writes {
		if d := w.drafts.behind(r, fd); d != nil {
			return w.written(r, d)
		}
	}
	w.drafts.settle()
	switch r.Number {
	case unix.SYS_CLOSE:
		return w.closed(r)
	case unix.SYS_EXIT_GROUP:
		return w.exiting(r)
	}
	return proceed
}

// written denies a write that has made a draft stray from the protected file.
func (w *writes) written(r *request, d *draft) answer {
	d.rewritten = true
	switch {
	case d.refused:
		return answer(unix.EROFS)
	case w.drafts.granted(d), !d.strays():
		return proceed
	}
	return w.refuseDraft(r, d)
}

// closed denies the close with which a process leaves its draft shorter than the file.
func (w *writes) closed(r *request) answer {
	ds := w.drafts
	at := slices.IndexFunc(ds.all, func(d *draft) bool { return d.closer == r.Thread })
	if at < 0 || !ds.all[at].isCutShort() {
		return proceed
	}
	d, process := ds.all[at], r.Caller().Process()
	if !slices.Contains(ds.pendingFor(process), d) {
		return proceed
	}
	outcome := w.refuseDraft(r, d)
	if !r.held {
		ds.failing[process] = true
	}
	return outcome
}

// isCutShort leaves out the mode, which programs set after the close, and a file that is yet to be renamed or remade.
func (d *draft) isCutShort() bool {
	if d.inUse || d.temporary || d.removed {
		return false
	}
	return !d.isWhole()
}

// exiting denies the changes that a process leaves in its drafts, so that its parent does not take them for done.
func (w *writes) exiting(r *request) answer {
	ds, process := w.drafts, r.Caller().Process()
	outcome := proceed
	for _, d := range ds.pendingFor(process) {
		if d.isVetted() && ds.publish(d) {
			ds.dropIf(func(other *draft) bool { return other == d })
		} else if !ds.putsBack(d) {
			outcome = w.refuseDraft(r, d)
		}
	}
	if ds.failing[process] && !r.held {
		delete(ds.failing, process)
		return answer(unix.EROFS)
	}
	return outcome
}

// putsBack reports whether a draft that is still open will be checked out once it is closed.
func (ds *drafts) putsBack(d *draft) bool {
	taken, ok := ds.checkouts.taken[d.edit.Path]
	return ok && d.inUse && bytes.Equal(d.content(), taken)
}

func (w *writes) refuseDraft(r *request, d *draft) answer {
	outcome := w.deny(r, d.edit, cordon.RuleProtected)
	d.refused = !r.held
	return outcome
}
