package initproc

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/landlock"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/selfexec"
	"github.com/cordon-run/cordon/internal/linux/tripwire"
)

// A Plan is the boundary that the init process builds. It is carried out as it stands.
type Plan struct {
	Mounts   mounts.Plan
	Landlock landlock.Rules
	// Filter has a listener if Listen is set. Fallback, if there is one, is used
	// when an outer sandbox holds the only listener.
	Filter, Fallback seccomp.Program
	Listen           bool
	// Tripwires, if it has a filter, is used in place of Filter where the host lets them be mounted.
	Tripwires tripwire.Plan
	// CPUs are the caller's, if the init process may have started with fewer. [Sandbox.Build] fills them in.
	CPUs selfexec.CPUs
}

// A Command is what runs inside. It is worked out while the boundary is being built.
type Command struct {
	Args, Env      []string
	Dir            string
	CacheFallbacks []CacheFallback
	// Streams says what stands for standard input, output and error.
	Streams [3]Stream
	// Extra has the numbers that the command knows further files by. They come after the streams.
	Extra []int

	Memory   int64
	MaxProcs int
	// Cgroup says that the run's cgroup comes with the command, before the streams.
	Cgroup bool
	// Lasting says that the parent decides whether the processes that the command leaves may go on.
	Lasting bool
	// SetsUmask is true if the caller's umask is Umask, and not the one that the init process has inherited.
	SetsUmask bool
	Umask     int
	// TimerSlack, unless it is zero, is the command's in nanoseconds. [Sandbox.Load] fills it in.
	TimerSlack int64
}

// A CacheFallback is an environment variable to set if an overlay cannot be mounted.
type CacheFallback struct{ Overlay, Name, Value string }

// A Stream is the kind of file behind a standard stream.
type Stream uint8

// The kinds of stream.
const (
	Null     Stream = iota
	Passed          // the next of the files that come with the command
	Terminal        // the sandbox's private terminal
)

// An Exit says how the command ended.
type Exit struct {
	Status     unix.WaitStatus
	CPU        time.Duration
	MaxRSS     int64
	OverMemory bool
	OverProcs  bool
}

// A SetupError is a step of the plan that the host did not allow.
type SetupError struct {
	Text  string
	Errno unix.Errno
	// InLayer is set if the step was a layer of a preview.
	InLayer bool
	// ListenerTaken is set for [seccomp.ErrBusy].
	ListenerTaken bool
}

func newSetupError(err error) SetupError {
	return SetupError{
		Text:          err.Error(),
		Errno:         errnoOf(err),
		InLayer:       errors.Is(err, mounts.ErrLayer),
		ListenerTaken: errors.Is(err, seccomp.ErrBusy),
	}
}

func (e *SetupError) Error() string { return e.Text }

// Unwrap returns the errno, and [mounts.ErrLayer] for a layer.
func (e *SetupError) Unwrap() []error {
	if e.InLayer {
		return []error{e.Errno, mounts.ErrLayer}
	}
	return []error{e.Errno}
}

// The parent's messages, besides [Plan] and [Command].
type (
	// cacheList comes with the mounts of the cloned caches.
	cacheList  struct{ Caches []mounts.Cache }
	start      struct{}
	sendSignal struct {
		Signal unix.Signal
		// All means every process of the run, and not only the command's process group.
		All bool
	}
	cover  struct{}
	rebind struct {
		Path        string
		Placeholder bool
	}
	widen      struct{ Widening mounts.Widening }
	showDevice struct{ Path string }
	// spawnRun comes with the new process's end of its channel.
	spawnRun   struct{}
	makeSocket struct{ Family int }
)

// The messages to the parent.
type (
	setupFailed struct{ Err SetupError }
	// overlaysHeld comes with the descriptors of Held, and then the sender's pidfd.
	overlaysHeld struct{ Held mounts.Held }
	// ready comes with those of the [Descriptors] that the sandbox has.
	ready struct {
		HasListener    bool
		HasTerminal    bool
		HasSockets     bool
		HasTripwires   bool
		SkippedOverlay bool
	}
	// reply comes with any descriptors that were asked for.
	reply         struct{ Errno unix.Errno }
	stopped       struct{}
	commandExited struct{ Exit Exit }
	allExited     struct{ Exit Exit }
)

// A message is a pointer to one of the structs above. Its fields must be exported, for the codec.
type message any

// messageTypes gives each message its number on the channel.
var messageTypes = [...]message{
	(*cacheList)(nil), (*Plan)(nil), (*Command)(nil), (*start)(nil),
	(*sendSignal)(nil), (*cover)(nil), (*rebind)(nil), (*widen)(nil),
	(*spawnRun)(nil), (*makeSocket)(nil),
	(*setupFailed)(nil), (*overlaysHeld)(nil), (*ready)(nil),
	(*reply)(nil), (*stopped)(nil), (*commandExited)(nil), (*allExited)(nil),
	(*showDevice)(nil),
}

// errnoOf returns zero for nil, and EINVAL for an error that has no errno.
func errnoOf(err error) unix.Errno {
	if err == nil {
		return 0
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return unix.EINVAL
}
