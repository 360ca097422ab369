package tripwire

import (
	"errors"
	"io"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/fuse"
)

const (
	noFile = -1
	// dyingCheck is how long a caller that was killed may go on waiting for the broker.
	dyingCheck = 50 * time.Millisecond
)

// trips are the requests that wait for the broker.
type trips struct {
	// socket is -1 once the broker is gone.
	socket  int
	waiting []waitingTrip
	// unsent has what the socket had no room for, as the server never waits for the broker.
	unsent  []Trip
	checked time.Time
	// withdrew is set once an answer may come that no request waits for.
	withdrew    bool
	user, group uint32
}

type waitingTrip struct {
	id     uint64
	thread int32
	// reply gets the broker's answer, or zero and noFile.
	reply func(errno unix.Errno, file int)
}

// idle reports whether the socket needs no attention until the next request.
func (t *trips) idle() bool { return len(t.waiting) == 0 && len(t.unsent) == 0 && !t.withdrew }

func (t *trips) pollFD() unix.PollFd {
	polled := unix.PollFd{Fd: int32(t.socket), Events: unix.POLLIN}
	if len(t.unsent) > 0 {
		polled.Events |= unix.POLLOUT
	}
	return polled
}

func (t *trips) timeout() (milliseconds int) {
	if len(t.waiting) == 0 {
		return -1
	}
	return int(dyingCheck.Milliseconds())
}

// report leaves a request waiting until the broker has answered.
func (s *server) report(r fuse.Request, trip Trip, reply func(errno unix.Errno, file int)) {
	t := &s.trips
	if t.socket < 0 {
		reply(0, noFile)
		return
	}
	if len(t.waiting) == 0 {
		t.checked = time.Now()
	}
	trip.ID, trip.Thread = r.ID, r.Thread
	t.waiting = append(t.waiting, waitingTrip{r.ID, r.Thread, reply})
	t.unsent = append(t.unsent, trip)
	t.flush()
}

func (t *trips) flush() {
	for len(t.unsent) > 0 {
		trip := t.unsent[0]
		var control []byte
		if trip.Kind != withdrawn {
			// Sent as credentials, the thread's number is translated to the broker's PID namespace.
			control = unix.UnixCredentials(&unix.Ucred{Pid: trip.Thread, Uid: t.user, Gid: t.group})
		}
		err := unix.Sendmsg(t.socket, bytesOf(&trip), control, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
		if errors.Is(err, unix.EAGAIN) {
			return
		}
		t.unsent = t.unsent[1:]
		if err != nil {
			t.end(trip.ID, 0, noFile)
		}
	}
}

// end replies to a request, if it still waits.
func (t *trips) end(id uint64, errno unix.Errno, file int) {
	at := slices.IndexFunc(t.waiting, func(w waitingTrip) bool { return w.id == id })
	if at < 0 {
		_ = unix.Close(file) // it may be noFile
		return
	}
	reply := t.waiting[at].reply
	t.waiting = slices.Delete(t.waiting, at, at+1)
	reply(errno, file)
}

// exchange sends what is left, and takes one answer.
func (s *server) exchange() {
	t := &s.trips
	t.flush()
	var a answer
	control, err := receive(t.socket, bytesOf(&a))
	if errors.Is(err, io.EOF) {
		t.abandon()
	}
	if err != nil {
		return
	}
	file := noFile
	if files, _ := unix.ParseUnixRights(&control); len(files) == 1 {
		file = files[0]
	}
	t.end(a.id, a.errno, file)
}

// abandon is for a broker that is gone.
func (t *trips) abandon() {
	t.socket, t.unsent = -1, nil
	for len(t.waiting) > 0 {
		t.end(t.waiting[0].id, 0, noFile)
	}
}

// releaseDying replies to the callers that were killed. The kernel tells of only a request's first signal.
func (s *server) releaseDying() {
	t := &s.trips
	if len(t.waiting) == 0 || time.Since(t.checked) < dyingCheck {
		return
	}
	t.checked = time.Now()
	for _, w := range slices.Clone(t.waiting) {
		if s.callers.isDying(w.thread) {
			t.withdraw(w.id)
		}
	}
}

func (t *trips) withdraw(id uint64) {
	t.withdrew = true
	t.end(id, 0, noFile)
	if at := slices.IndexFunc(t.unsent, func(trip Trip) bool { return trip.ID == id }); at >= 0 {
		t.unsent = slices.Delete(t.unsent, at, at+1)
		return
	}
	notice := Trip{Kind: withdrawn}
	notice.ID = id
	t.unsent = append(t.unsent, notice)
}
