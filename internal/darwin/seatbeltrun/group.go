//go:build unix

package seatbeltrun

import (
	"context"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/host/supervise"
)

// A group is a started command, and the processes that have stayed in its process group.
type group struct {
	supervise.Life
	child *exec.Cmd
}

func (r *run) follow(child *exec.Cmd, streams *streams) *group {
	g := &group{supervise.Life{Signals: r.cmd.Signals, Output: streams.Output, Grace: r.limits.Grace}, child}
	g.Send = func(signal unix.Signal, _ bool) { _ = g.signal(signal) } // the command may just have ended
	if r.limits.Timeout > 0 {
		g.TimedOut = time.After(r.limits.Timeout)
	}
	return g
}

func (g *group) await(ctx context.Context) (err error) {
	ended := make(chan struct{})
	go func() {
		err = g.child.Wait()
		close(ended)
	}()
	g.Await(ctx, ended)
	g.kill()
	if g.child.ProcessState == nil {
		return err
	}
	return nil
}

func (g *group) signal(signal unix.Signal) error { return unix.Kill(-g.child.Process.Pid, signal) }

// kill goes on until nothing is left, since one signal can miss a process that is being forked.
func (g *group) kill() {
	for limit := time.Now().Add(time.Second); g.signal(unix.SIGKILL) == nil && time.Now().Before(limit); {
		time.Sleep(time.Millisecond)
	}
}
