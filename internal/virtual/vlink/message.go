// Package vlink joins the virtual backend's two processes. Cordon's own holds a run's files
// and streams, and serves them. The interpreter's asks for them over a pair of pipes, and
// can be killed at any moment with nothing lost.
//
//	server                          interpreter
//	                        <-----  greeting
//	Job                     ----->
//	                        <-----  requests, in order; some wait for a reply
//	                        <-----  opExited, opExceeded or opBroke
//	                        <-----  opIdle, if it can take another job
package vlink

import (
	"io/fs"
	"syscall"
	"time"

	"github.com/cordon-run/cordon/internal/virtual/vfs"
)

// greeting sets the link apart from what the program's other packages print as they start.
const greeting = "\x00cordon-virtual\n"

// These bound a request, so that a script cannot choose how much the server allocates.
const (
	maxData = 256 << 10
	maxText = 4096
)

// A Job is one run.
type Job struct {
	// With no Args, the job only loads Python.
	Args, Env      []string
	Dir, Workspace string
	// These are as in vshell.Limits.
	Rounds, Commands, Programs, Variable int64
	// Memory is how much the interpreter should keep its heap below.
	Memory int64
}

// An op also names the call in a [fs.PathError].
type op string

// These wait for a reply.
const (
	opOpen     op = "open"
	opStat     op = "stat"
	opLstat    op = "lstat"
	opReadDir  op = "readdir"
	opReadlink op = "readlink"
	opResolve  op = "realpath"
	opOutside  op = "outside"
	opMkdir    op = "mkdir"
	opSymlink  op = "symlink"
	opRemove   op = "remove"
	opRename   op = "rename"
	opChmod    op = "chmod"
	opTouch    op = "touch"
	opRead     op = "read"
	opFileStat op = "fstat"
	opTruncate op = "truncate"
	opReserve  op = "reserve"
)

// These do not wait. The reply to opInput comes when there is input.
const (
	opAddFile  op = "add"
	opWrite    op = "write"
	opClose    op = "close"
	opInput    op = "input"
	opStdout   op = "stdout"
	opStderr   op = "stderr"
	opLoading  op = "loading"
	opLoaded   op = "loaded"
	opExited   op = "exited"
	opExceeded op = "exceeded"
	opBroke    op = "broke"
	opIdle     op = "idle"
)

type request struct {
	Op      op
	Program string
	// Text is a second name, a symlink's target, a limit or a reason.
	Name, Text string
	Flag       int
	Mode       fs.FileMode
	Time       time.Time
	File       uint64
	// Number is a size or an exit status.
	Offset, Number int64
	Data           []byte
}

type reply struct {
	// Job and Input mark the two kinds that answer no waiting call.
	Job   *Job
	Input bool

	Errno syscall.Errno
	Yes   bool
	Text  string
	File  uint64
	Infos []vfs.Info
	Data  []byte
}
