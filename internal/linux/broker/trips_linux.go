package broker

import (
	"errors"
	"io"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/tracer"
	"github.com/cordon-run/cordon/internal/linux/tripwire"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// Tripwires describes a sandbox whose reads come from its tripwires, and not from the listener.
type Tripwires struct {
	// Socket leads to their server.
	Socket int
	// Gates and Masked are those of the plan.
	Gates, Masked []string
}

// A source is where calls come from, and where their answers go.
type source interface {
	Waiting(id uint64) bool
	Continue(id uint64)
	Return(id uint64, errno unix.Errno)
}

// serveTrip takes one trip, if there is any. It returns false once the server has ended.
func (b *Broker) serveTrip() bool {
	trip, err := b.trips.Receive()
	if err == nil {
		b.judgeTrip(trip, proceed)
	}
	return !errors.Is(err, io.EOF)
}

// judgeTrip is [Broker.serve] for a read that is under way. ifAllowed is its answer then.
func (b *Broker) judgeTrip(trip tripwire.Trip, ifAllowed answer) {
	r := b.begin(trip.Call, b.trips)
	r.trip = trip.Kind
	outcome := b.judgeRead(r, trip)
	if r.held {
		// It is at a cover that a grant will mount over, and then has to walk its path again.
		b.holds.keep(trip.Call, b.trips, func() { b.judgeTrip(trip, answer(unix.ESTALE)) })
		return
	}
	if outcome == proceed && trip.WantsTemp {
		outcome = b.sendTemp(trip)
	}
	if outcome == proceed {
		outcome = ifAllowed
	}
	reply(b.trips, trip.ID, outcome)
}

// sendTemp lets the server see for itself which files the private /tmp has.
func (b *Broker) sendTemp(trip tripwire.Trip) answer {
	dir, err := b.view.Open(tripwire.TempGate, unix.O_DIRECTORY)
	if err != nil {
		return proceed
	}
	defer unix.Close(dir)
	b.trips.ReturnFile(trip.ID, dir)
	return answered
}

func (b *Broker) judgeRead(r *request, trip tripwire.Trip) answer {
	switch {
	case trip.Kind == tripwire.MaskOpened || trip.Kind == tripwire.MaskExamined:
		return b.masks.supply(r, b.masked[trip.Mask])
	case trip.Kind == tripwire.AtRoot:
		return b.showHostsRoot(r)
	case b.fastPath.IsPlainRead(&r.Request):
		return proceed
	}
	return b.judgeAction(r)
}

// showHostsRoot has a stat of the root directory return the host's device and inode numbers, which no FUSE server can.
// `find / -xdev` and `du -x /` would otherwise take each directory in it for another file system.
func (b *Broker) showHostsRoot(r *request) answer {
	// Each `rm -r` looks at the root, only to tell it from its arguments. That is not worth a stop.
	if r.Caller().Programs()[0] == "rm" {
		return proceed
	}
	caller, call, id, buffer := r.Caller(), r.Number, r.ID, r.StatBuffer()
	var own, host unix.Stat_t
	if buffer == 0 || unix.Stat("/", &host) != nil {
		return proceed
	}
	root, err := b.view.Open("/", unix.O_DIRECTORY)
	if err != nil {
		return proceed
	}
	defer unix.Close(root)
	if unix.Fstat(root, &own) != nil {
		return proceed
	}
	// Without the broker's lock, which the tracer may need before it can go on.
	b.tasks.start(func() {
		b.signals.tracer.AfterCall(int(caller), func() { caller.ReplaceIdentity(call, buffer, &own, &host) })
		b.tasks.post(func() { b.trips.Continue(id) })
	})
	return answered
}

// traced is the source of the calls that the tracer reports. They have failed already.
type traced struct{}

func (traced) Waiting(uint64) bool       { return false }
func (traced) Continue(uint64)           {}
func (traced) Return(uint64, unix.Errno) {}

// judgeFailed reports the denial in a read that no tripwire could name. The caller stays stopped meanwhile.
func (b *Broker) judgeFailed(call seccomp.Call, reason tracer.Reason) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.finished {
		return
	}
	r := b.begin(call, traced{})
	r.trip = tripwire.AtGate
	if reason&tracer.Undumpable != 0 {
		r.trip = tripwire.AtCover
	} else if startsAtRoot(r.PathText()) {
		return // it has passed the gate
	}
	b.judgeAction(r)
}

// startsAtRoot is false for the links in /proc too, which jump to a descriptor or the working directory.
func startsAtRoot(path string) bool {
	return strings.HasPrefix(path, "/") && !paths.WithinAny(path, []string{"/proc", "/dev/fd"})
}

// followChdir has the tracer stand in for a gate while a process is behind it, in a directory that the host has too.
// Relative paths do not pass the gate, and from there they can name what only the host has.
func (b *Broker) followChdir(r *request) answer {
	var dir *place
	if r.Number == unix.SYS_CHDIR {
		dir = b.locate(r, true)
	} else {
		dir = b.view.Resolve(&r.Request, int(int32(r.Args[0])), "", false)
	}
	if dir == nil || !dir.Is(unix.S_IFDIR) || !dir.Seen() {
		return proceed // it fails
	}
	isBehindGate := dir.Store == access.Private && paths.WithinAny(dir.Path, b.gates)
	b.enteredGate = b.enteredGate || isBehindGate
	if isBehindGate && (paths.IsDir(dir.Path) || b.climbsToHost(r, dir.Path, r.Caller().Arguments())) {
		return b.signals.watch(r, tracer.BehindGate)
	}
	if dir.Stat.Mode&unix.S_IXOTH != 0 || unix.Access(dir.HostFile, unix.X_OK) == nil { // or it may stay where it is
		b.signals.tracer.Unwatch(int(r.Thread), tracer.BehindGate)
	}
	return proceed
}
