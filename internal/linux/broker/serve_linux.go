package broker

import (
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// busy is how many calls make it worth a thread that waits for nothing else.
const busy = 100

// Serve answers calls until the last process under the filter is gone.
func (b *Broker) Serve() {
	defer close(b.served)
	if b.scope == notify.Nothing && b.trips == nil {
		return
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer b.clearCaches()
	defer b.activity.disposal.end()
	defer b.tasks.running.Wait()
	b.listener.WakeInPlace(true)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pollAndServe()
}

// pollAndServe has the lock except while it polls.
func (b *Broker) pollAndServe() {
	fds := []unix.PollFd{
		{Fd: int32(b.listener), Events: unix.POLLIN},
		{Fd: int32(b.tasks.wake), Events: unix.POLLIN},
		{Fd: int32(b.tripSocket), Events: unix.POLLIN},
	}
	listener, jobs, trips := &fds[0], &fds[1], &fds[2]
	var call seccomp.Call
	calls := 0
	for !b.abandoned {
		timeout := -1
		if !b.activity.idle() {
			timeout = int(quiet.Milliseconds())
			b.activity.settleIfQuiet()
		}
		b.mu.Unlock()
		n, err := unix.Poll(fds, timeout)
		b.mu.Lock()
		// Beside the listener's calls, so that neither kind keeps the other waiting.
		if n > 0 && trips.Revents != 0 && !b.serveTrip() {
			trips.Fd = -1
		}
		switch {
		case listener.Fd < 0 && trips.Fd < 0:
			return
		case err != nil || n == 0:
		case jobs.Revents != 0:
			b.tasks.runPosted()
		case listener.Revents&unix.POLLIN != 0:
			if b.listener.Receive(&call) == nil {
				b.serve(call, b.judge)
			}
			calls++
			// Abandon would not end a wait for the listener alone.
			if calls == busy && !b.tier.mayBeAbandoned() && seccomp.AwaitEnds() {
				listener.Events = 0
				b.tasks.start(func() {
					b.serveDirectly()
					b.tasks.post(func() { listener.Events, calls = unix.POLLIN, 0 })
				})
			}
		case listener.Revents&(unix.POLLHUP|unix.POLLNVAL) != 0:
			return
		}
	}
}

// serveDirectly spares each call a poll. It returns when a caller was interrupted, or all are gone.
func (b *Broker) serveDirectly() {
	var call seccomp.Call
	receiver := seccomp.NewReceiver(b.listener)
	judge := b.judge
	for receiver.Await(&call) == nil {
		b.mu.Lock()
		wasIdle := b.activity.idle()
		b.serve(call, judge)
		if wasIdle && !b.activity.idle() {
			b.tasks.post(func() {}) // for pollAndServe to start timing the quiet
		}
		b.mu.Unlock()
	}
}

// between does a job between two calls, or at once if no more will come. Serve must have been called.
func (b *Broker) between(job func()) {
	done := make(chan struct{}, 1)
	b.tasks.post(func() {
		job()
		done <- struct{}{}
	})
	select {
	case <-done:
	case <-b.served:
		if len(done) == 0 {
			b.mu.Lock()
			defer b.mu.Unlock()
			defer b.clearCaches()
			job()
		}
	}
}
