package notify

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// A Request is a waiting syscall, and the way to look into its caller.
// One goroutine uses it for call after call, so that a call allocates none.
type Request struct {
	seccomp.Call
	Action Action
	// Now is when the call was received.
	Now time.Time
	// Root is what "/" means in the call's paths.
	Root string
	// Lost says why a path could not be followed although the kernel may be able to.
	Lost error
	// InProc is set once a path has led through /proc, where it means something else to each process.
	InProc bool
	// NotDir is set once a path has used another kind of file as a directory.
	NotDir bool

	shape shape
	cache *Cache
	// lastText is the last string that was read, from the address textAt.
	lastText string
	textAt   uint64
	buffer   [unix.PathMax]byte
}

// Reset makes r the request for a call.
func (r *Request) Reset(call seccomp.Call, cache *Cache) {
	r.Call = call
	r.shape = shapes[call.Number]
	r.Action = r.shape.action
	r.Now = time.Now()
	r.Root = "/"
	r.Lost = nil
	r.InProc = false
	r.NotDir = false
	r.cache = cache
	r.textAt = 0
}

// Caller returns the thread that made the call.
func (r *Request) Caller() Thread { return Thread(r.Thread) }

// arg returns the argument at a position of the shape.
func (r *Request) arg(position int) uint64 {
	if position == 0 {
		return 0
	}
	return r.Args[position-1]
}

func (r *Request) descriptor(position int) int {
	if position == 0 {
		return unix.AT_FDCWD
	}
	return int(int32(r.arg(position)))
}

// A PathArg is a path as a syscall is given it.
type PathArg struct {
	// Dir is the descriptor at which a relative path starts, or AT_FDCWD.
	Dir int
	// Address is zero for a call that acts on Dir itself.
	Address uint64
}

// Path returns the call's first path.
func (r *Request) Path() PathArg { return PathArg{r.descriptor(r.shape.dir), r.arg(r.shape.path)} }

// NewPath returns the second path of a rename or a link.
func (r *Request) NewPath() PathArg { return PathArg{r.descriptor(r.shape.toDir), r.arg(r.shape.to)} }

// Value returns the call's mode, or its owner, or the address of its status, times,
// attribute name or socket address.
func (r *Request) Value() uint64 { return r.arg(r.shape.value) }

// AfterValue returns the nth argument after [Request.Value].
func (r *Request) AfterValue(n int) uint64 { return r.arg(r.shape.value + n) }

// Flags returns the call's flags, of whichever kind it has.
func (r *Request) Flags() uint64 { return r.arg(r.shape.flags) }

// HasAT reports whether the call has one of the AT_ flags. The flags of an open or a rename are of another kind.
func (r *Request) HasAT(flag uint64) bool {
	return r.Action != Open && r.Action != Rename && r.Flags()&flag != 0
}

// Follows reports whether a call that is no open follows a symlink at the end of its path.
func (r *Request) Follows() bool { return !r.shape.noFollow && !r.HasAT(unix.AT_SYMLINK_NOFOLLOW) }

// ChangesFile reports whether the call changes a file's size or attributes.
func (r *Request) ChangesFile() bool { return r.Action >= Truncate && r.Action <= SetFlags }

// ChangesName reports whether the call, which is no open, makes or removes a name.
func (r *Request) ChangesName() bool { return r.Action >= Mkdir && r.Action <= Rename }

// RemovesDirectory reports whether the call is rmdir, in either form.
func (r *Request) RemovesDirectory() bool {
	return r.Action == Rmdir || r.Action == Unlink && r.HasAT(unix.AT_REMOVEDIR)
}

// MovesDirectories reports whether the call can change which directory a path leads to.
func (r *Request) MovesDirectories() bool {
	switch r.Action {
	case Mkdir, Rename, Symlink, Link, Chmod:
		return true
	default:
		return r.RemovesDirectory()
	}
}
