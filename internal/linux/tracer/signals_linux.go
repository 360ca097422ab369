package tracer

import (
	"os"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// A phase is how far a thread is with a call that a signal interrupted.
type phase uint8

const (
	idle       phase = iota
	restarting       // signals are held until the listener has the call
	received         // they were sent again, so an interruption is the call's own
)

const (
	// maxHeld bounds the memory that a flood of real-time signals takes in one run. Past it, a call can fail.
	maxHeld = 1 << 16
	// firstRealTime is the first signal that queues. Lower ones merge while pending.
	firstRealTime = 32
)

type signals struct {
	phase phase
	// held were taken from the thread. resent are on their way back to it.
	held, resent []siginfo
}

// A siginfo is siginfo_t, with the fields that tgkill sets.
type siginfo struct {
	signal, _, code, _, sender int32
	_                          [108]byte
}

func (i *siginfo) exchange(request, tid int) {
	_, _, _ = unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), 0, uintptr(unsafe.Pointer(i)), 0, 0)
}

// fromTracer reports whether this process sent the signal. From outside a PID namespace the sender is zero.
func (i *siginfo) fromTracer() bool {
	const siTkill = -6
	return i.code == siTkill && (i.sender == 0 || int(i.sender) == os.Getpid())
}

func (t *thread) setPhase(next phase) {
	if t.phase == idle && next != idle {
		t.run.deferring.Add(1)
	} else if t.phase != idle && next == idle {
		t.run.deferring.Add(-1)
	}
	t.phase = next
}

// deliver returns the signal for a thread that has stopped to take one, or zero to hold it back.
func (t *thread) deliver(signal unix.Signal) unix.Signal {
	var info siginfo
	info.exchange(unix.PTRACE_GETSIGINFO, t.id)
	wasResent := t.restore(&info)
	if t.phase == received {
		if wasResent || readStatus(t.id).caught.has(signal) {
			t.setPhase(idle)
		}
		return signal
	}
	if !t.awaitsListener() {
		t.undoIgnoredWakeUp(signal)
		return signal
	}
	if !readStatus(t.id).caught.has(signal) {
		return signal
	}
	return t.hold(info)
}

// awaitsListener reports whether the thread's next step, given no signal, is a call that goes to the listener.
func (t *thread) awaitsListener() bool {
	if t.phase == restarting {
		return true // it may have stopped just before it makes the call again
	}
	call, interrupted := interruptedCall(t.id)
	return interrupted && t.run.filter.Decide(call.Number, call.Args) == seccomp.Notify
}

// hold returns zero, or the oldest signal if none can be held any longer.
func (t *thread) hold(info siginfo) unix.Signal {
	t.run.kept -= len(t.held)
	t.held = queue(t.held, info)
	t.run.kept += len(t.held)
	if t.run.kept <= maxHeld && len(t.leaving) == 0 {
		t.setPhase(restarting)
		return 0
	}
	oldest := t.held[0]
	t.held = t.held[1:]
	t.run.kept--
	t.resend()
	oldest.exchange(unix.PTRACE_SETSIGINFO, t.id)
	return unix.Signal(oldest.signal)
}

func queue(list []siginfo, info siginfo) []siginfo {
	if info.signal < firstRealTime {
		list = slices.DeleteFunc(list, func(other siginfo) bool { return other.signal == info.signal })
	}
	return append(list, info)
}

// restore gives a signal that was sent again the siginfo that it first had.
func (t *thread) restore(info *siginfo) bool {
	at := slices.IndexFunc(t.resent, func(first siginfo) bool { return first.signal == info.signal })
	if at < 0 || !info.fromTracer() {
		return false
	}
	*info = t.resent[at]
	copy(t.resent[1:], t.resent[:at]) // it is mostly the first
	t.resent = t.resent[1:]
	t.run.kept--
	info.exchange(unix.PTRACE_SETSIGINFO, t.id)
	return true
}

func (t *thread) resend() {
	t.run.kept -= len(t.held) + len(t.resent)
	for _, info := range t.held {
		_ = unix.Tgkill(t.process, t.id, unix.Signal(info.signal)) // fails only if it has died
		t.resent = queue(t.resent, info)
	}
	t.run.kept += len(t.resent)
	t.held = nil
	t.setPhase(idle)
}

// Received must come between the receipt of each call and its answer.
func (r *Run) Received(tid int) {
	if r.deferring.Load() > 0 && resendTo(tid) {
		awaitKillableSleep(tid)
	}
}

func resendTo(tid int) bool {
	mu.Lock()
	defer mu.Unlock()
	t := threads[tid]
	if t == nil {
		return false
	}
	if t.phase != restarting {
		t.setPhase(idle)
		return false
	}
	t.resend()
	t.setPhase(received)
	return true
}

// awaitKillableSleep waits for a signalled thread to go back to waiting for its answer.
// Before Linux 6.17 an answer that comes sooner is dropped, and the call counts as interrupted.
func awaitKillableSleep(tid int) {
	const timeout, pause = time.Second, 20 * time.Microsecond
	deadline := time.Now().Add(timeout)
	for readStatus(tid).awake() && time.Now().Before(deadline) {
		// Not time.Sleep, which takes a millisecond at least.
		_ = unix.Nanosleep(&unix.Timespec{Nsec: pause.Nanoseconds()}, nil)
	}
}

// undoIgnoredWakeUp restarts a wait that an ignored signal failed. The kernel drops
// such a signal unless the thread is traced.
func (t *thread) undoIgnoredWakeUp(signal unix.Signal) {
	restart := failedWait(t.id)
	if restart == nil {
		return
	}
	s := readStatus(t.id)
	if (s.ignored | ignoredByDefault&^s.caught).has(signal) {
		restart()
	}
}
