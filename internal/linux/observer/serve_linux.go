package observer

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// quiet is how long a command must change nothing before the guard settles.
const quiet = 50 * time.Millisecond

// busy is how many calls make it worth a thread that waits for nothing else.
const busy = 100

// Serve answers calls until the last process under the filter is gone.
func (o *Observer) Serve() {
	defer close(o.served)
	if o.Scope == Nothing {
		return
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer o.letGo()
	defer o.working.Wait()
	o.Listener.WakeInPlace(true)
	o.turn.Lock()
	defer o.turn.Unlock()
	var call seccomp.Call
	waiting := []unix.PollFd{{Fd: int32(o.Listener), Events: unix.POLLIN}, {Fd: int32(o.inbox.bell), Events: unix.POLLIN}}
	for calls := 0; ; {
		timeout := -1
		if len(o.writing) > 0 {
			timeout = int(quiet.Milliseconds())
			o.settleIfQuiet()
		}
		o.turn.Unlock()
		n, err := unix.Poll(waiting, timeout)
		switch o.turn.Lock(); {
		case err != nil || n == 0:
		case waiting[1].Revents != 0:
			if o.inbox.work(); o.abandoned {
				return
			}
		case waiting[0].Revents&unix.POLLIN != 0:
			if o.Listener.Receive(&call) == nil {
				o.serve(call, o.judge)
			}
			// A bare sandbox can be abandoned, which would not end the wait.
			if calls++; calls == busy && o.Bare == nil && seccomp.AwaitEnds() {
				waiting[0].Events = 0
				o.working.Go(func() {
					o.serveDirectly()
					o.inbox.post(func() { waiting[0].Events, calls = unix.POLLIN, 0 })
				})
			}
		case waiting[0].Revents&(unix.POLLHUP|unix.POLLNVAL) != 0:
			return
		}
	}
}

// serveDirectly spares each call a poll. It returns when a caller was interrupted, or all are gone.
func (o *Observer) serveDirectly() {
	var call seccomp.Call
	var company company
	for judge := o.judge; o.Listener.Await(&call) == nil; {
		if alone, known := company.note(call.Thread); known {
			o.Listener.WakeInPlace(alone)
		}
		o.turn.Lock()
		rested := len(o.writing) == 0
		if o.serve(call, judge); rested && len(o.writing) > 0 {
			o.inbox.post(func() {}) // for Serve to start timing the quiet
		}
		o.turn.Unlock()
	}
}

// company tells one busy thread from several. Waking in place is quicker for one, but draws several onto one CPU.
type company struct {
	last           int32
	calls, changes int
}

func (c *company) note(thread int32) (alone, known bool) {
	const window = 128
	if c.calls++; thread != c.last {
		c.last, c.changes = thread, c.changes+1
	}
	if c.calls < window {
		return false, false
	}
	alone, c.calls, c.changes = c.changes < window/32, 0, 0
	return alone, true
}

func (o *Observer) serve(call seccomp.Call, judge func(*request) answer) {
	o.tracer.Received(int(call.Thread))
	o.conclude(call.Thread)
	r := &o.request
	r.target, r.source, r.changing, r.contested = nil, nil, false, false
	r.Call, r.shape, r.now = call, shapes[call.Number], time.Now()
	r.root, r.lost, r.how, r.held, r.inProc, r.textAt = "/", nil, opening{}, false, false, 0
	if r.Number == unix.SYS_CHDIR || r.Number == unix.SYS_FCHDIR {
		defer r.callers.disturb(r.now)
	} else if r.movesFolders() {
		defer o.letGo()
	}
	if r.Number == unix.SYS_FCHDIR || o.plainRead(r) {
		o.reply(call.ID, proceed)
		return
	}
	outcome := judge(r)
	if r.held && outcome != answered {
		o.holding.calls = append(o.holding.calls, call)
		return
	}
	if outcome == proceed {
		outcome = o.account(r)
	}
	o.reply(call.ID, outcome)
}

// letGo closes the folders that are kept open from call to call.
func (o *Observer) letGo() {
	o.folders.forget()
	o.request.callers.forget()
}
