package broker

import (
	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/linux/tracer"
)

// A server is the broker, to a part that has kept a call waiting and brings it back.
type server interface {
	serve(call seccomp.Call, judge func(*request) answer)
	judge(r *request) answer
}

// serve takes one call from its arrival to its answer.
func (b *Broker) serve(call seccomp.Call, judge func(*request) answer) {
	b.signals.tracer.Received(int(call.Thread))
	b.saving.settle(call.Thread)
	b.receipts.conclude(call.Thread)
	b.suspects.conclude(call.Thread)
	if b.refuse(call) {
		return
	}
	b.drafts.settle()
	r := b.begin(call, b.listener)
	r.alone = b.receipts.settled()
	changesDir := r.Number == unix.SYS_CHDIR || r.Number == unix.SYS_FCHDIR
	if changesDir {
		defer b.callers.Invalidate(r.Now)
	} else if r.MovesDirectories() {
		defer b.forgetMoved(r)
	}
	b.performer.prepare(r)
	outcome := b.owners.intercept(r)
	if outcome == proceed && r.Number != unix.SYS_FCHDIR && !b.fastPath.IsPlainRead(&r.Request) {
		outcome = judge(r)
	}
	if r.held && outcome != answered {
		b.holds.keep(call, b.listener, func() { b.serve(call, b.judge) })
		return
	}
	if outcome == proceed && changesDir && b.trips != nil {
		outcome = b.followChdir(r)
	}
	if outcome == proceed && r.Number == unix.SYS_EXECVE && b.enteredGate {
		outcome = b.followExec(r)
	}
	if outcome == proceed {
		outcome = b.performer.perform(r)
	}
	if outcome == proceed {
		outcome = b.auditor.account(r)
	}
	if outcome == proceed && b.performer.takes(r) {
		b.suspects.add(r)
	}
	if outcome != proceed {
		b.saving.settleEnded()
	}
	if b.reliesOnAnswer(r, outcome) {
		b.answers.prepare(r)
	}
	if outcome != proceed || !r.mustCreate {
		reply(b.listener, call.ID, outcome)
	} else if !b.listener.TryContinue(call.ID) {
		b.receipts.cancel(call.Thread)
	}
}

// reliesOnAnswer reports whether the broker has changed a name for the caller, or expects the kernel to.
func (b *Broker) reliesOnAnswer(r *request, outcome answer) bool {
	if outcome == succeed {
		return r.ChangesName()
	}
	return outcome == proceed && (b.receipts.open[r.Thread].path != "" || b.suspects.open[r.Thread] != nil)
}

// begin returns the one request, made ready for a call.
func (b *Broker) begin(call seccomp.Call, from source) *request {
	r := &b.request
	r.Reset(call, &b.callers)
	r.findings = findings{}
	r.from = from
	return r
}

func (b *Broker) judge(r *request) answer {
	switch {
	case r.Number == unix.SYS_RT_SIGACTION:
		return b.signals.sigaction(r)
	case r.Number == unix.SYS_PTRACE:
		return b.signals.ptrace(r)
	case r.Number == unix.SYS_PRCTL && b.trips != nil:
		return b.signals.watch(r, tracer.Undumpable)
	case r.Number == unix.SYS_LANDLOCK_CREATE_RULESET:
		b.auditor.opener.selfConfined = true
		return proceed
	case r.Number == unix.SYS_SOCKETPAIR:
		return makeDatagramPair(r)
	case hasNullPath(r):
		return answer(unix.EFAULT)
	case r.SetsID():
		return b.writes.refuseSetID(r)
	}
	if outcome, ok := b.tier.intercept(r); ok {
		return outcome
	}
	outcome := b.judgeAction(r)
	if outcome == proceed && !b.tier.kernelJudges(r) {
		return answer(unix.EPERM)
	}
	return outcome
}

// judgeAction is for the calls that both tiers send.
func (b *Broker) judgeAction(r *request) answer {
	if agent := b.writes.agent; agent != nil {
		if outcome, ok := agent.judge(r); ok {
			return outcome
		}
	}
	switch r.Action {
	case notify.Probe, notify.Access:
		return b.reads.probe(r, r.Follows())
	case notify.Open, notify.OpenHow, notify.Creat:
		return b.open(r)
	case notify.Mkdir:
		return b.writes.mkdir(r)
	case notify.Mknod, notify.Symlink:
		return b.writes.makeSpecial(r)
	case notify.Unlink, notify.Rmdir:
		return b.writes.remove(r)
	case notify.Rename:
		return b.writes.rename(r)
	case notify.Link:
		return b.writes.link(r)
	case notify.Chroot:
		b.view.NoteChroot()
		return proceed
	case notify.Bind:
		b.network.noteBind()
		return b.writes.bind(r)
	case notify.Connect, notify.SendTo, notify.SendMsg:
		return b.network.reach(r)
	default:
		return b.writes.changeFile(r)
	}
}

// open finds out whether an open is a read or a change.
func (b *Broker) open(r *request) answer {
	how, ok := r.Opening()
	if !ok {
		return b.writes.unplaced(r)
	}
	r.how = how
	follow := !how.Has(unix.O_NOFOLLOW)
	if how.Has(unix.O_PATH) {
		return b.reads.probe(r, follow)
	}
	p := b.locate(r, follow && !how.Has(unix.O_CREAT|unix.O_EXCL))
	if p == nil && how.Flags&notify.WriteFlags != 0 {
		return b.writes.unplaced(r)
	}
	if p == nil {
		return proceed
	}
	if p.Write && how.Has(unix.O_CREAT) {
		r.target = p // flock, for one, opens a file to read and would make it
	}
	if !opensToWrite(how, p) {
		return b.reads.open(r, p)
	}
	outcome := b.writes.open(r, p)
	if outcome == proceed && p.Write && b.reads.late.has(r, p) {
		return b.reads.late.open(r, p)
	}
	return outcome
}

func opensToWrite(how notify.Opening, p *place) bool {
	if how.Flags&notify.WriteFlags&^unix.O_CREAT != 0 {
		return true
	}
	if !how.Has(unix.O_CREAT) {
		return false
	}
	return how.Has(unix.O_EXCL) || !p.Exists() || p.HostOnly()
}
