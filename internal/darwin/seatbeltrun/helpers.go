//go:build unix

package seatbeltrun

import (
	"cmp"
	"context"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/darwin/seatbelt"
)

// detached returns a command with no environment and no descriptor beyond its
// streams, in a session of its own: it has no terminal to type into, and leads its process group.
func detached(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = "/"
	cmd.Env = []string{}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = time.Second
	cmd.ExtraFiles = make([]*os.File, lastInherited()-2) // nil closes one
	return cmd
}

func (h *Host) sandboxed(ctx context.Context, args []string) *exec.Cmd {
	return detached(ctx, h.Exec, args...)
}

// lastInherited returns the highest descriptor that a child would get unasked.
func lastInherited() int {
	last := 2
	dir, err := os.Open("/dev/fd")
	if err != nil {
		return last
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	for _, name := range names {
		fd, _ := strconv.Atoi(name)
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			last = max(last, fd)
		}
	}
	return last
}

// A helper is a shell that waits for its input to end, which it also does when
// Cordon is killed. macOS has no signal for the death of a parent.
type helper struct {
	*exec.Cmd
	input io.WriteCloser
}

func newHelper(script string, args ...string) (h helper, err error) {
	h.Cmd = detached(context.Background(), "/bin/sh", append([]string{"-c", script, "cordon"}, args...)...)
	h.input, err = h.StdinPipe()
	return h, err
}

// dismiss ends the helper and its group before it can act.
func (h helper) dismiss() {
	_ = unix.Kill(-h.Process.Pid, unix.SIGKILL) // it is not reaped yet, so the group is still its own
	_ = h.Wait()
}

// startWatchdog returns a helper that kills the process group that is written to its input.
func startWatchdog() (helper, error) {
	watchdog, err := newHelper(`read group || exit; read end; kill -s KILL -- "-$group"`)
	if err == nil {
		err = watchdog.Start()
	}
	return watchdog, err
}

const defaultLogTimeout = 3 * time.Second

type log struct {
	helper
	watch   *seatbelt.Watch
	timeout time.Duration
}

// follow returns nil if the log delivers nothing, as for a user who is no administrator.
func (h *Host) follow(ctx context.Context, tag string, found func(seatbelt.Report)) *log {
	reader, err := newHelper(`"$@" & exec >&-; read end; kill 0`, append([]string{h.Log}, seatbelt.LogArgs(tag)...)...)
	if err != nil {
		return nil
	}
	lines, err := reader.StdoutPipe()
	if err != nil || reader.Start() != nil {
		return nil
	}
	mark := func(ctx context.Context, tag string) {
		_ = h.sandboxed(ctx, seatbelt.Mark(tag)).Run() // it is meant to fail
	}
	l := &log{
		helper:  reader,
		watch:   seatbelt.NewWatch(lines, tag, mark, found),
		timeout: cmp.Or(h.logTimeout, defaultLogTimeout),
	}
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	if !l.watch.CatchUp(ctx) {
		l.dismiss()
		return nil
	}
	return l
}

// finish reports whether the last of the run's reports have come.
func (l *log) finish() bool {
	ctx, cancel := context.WithTimeout(context.Background(), l.timeout)
	defer cancel()
	return l.watch.Finish(ctx)
}
