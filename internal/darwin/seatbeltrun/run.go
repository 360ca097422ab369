//go:build unix

package seatbeltrun

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/darwin/loopproxy"
	"github.com/cordon-run/cordon/internal/darwin/seatbelt"
	"github.com/cordon-run/cordon/internal/host/statedir"
)

type run struct {
	host    *Host
	cmd     cordon.Command
	limits  cordon.Limits
	missing []cordon.Guarantee
	profile seatbelt.Profile

	folders *statedir.Folders
	proxy   *loopproxy.Proxy
	denials *seatbelt.Denials
	// log is nil if the kernel's denials are not observed.
	log *log

	started bool
	closing sync.Once
}

func (r *run) Run(ctx context.Context) (*cordon.Result, error) {
	if r.started {
		return nil, errors.New("a prepared command runs only once")
	}
	r.started = true
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	streams, err := openStreams(r.cmd, r.limits)
	if err != nil {
		return nil, fmt.Errorf("open the command's streams: %w", err)
	}
	defer streams.close()
	began := time.Now()
	g, err := r.live(ctx, streams)
	if err != nil {
		return nil, fmt.Errorf("start the command: %w", err)
	}
	result := &cordon.Result{Changed: []string{}, Usage: usage(g.child.ProcessState, time.Since(began))}
	g.Drain(ctx, streams.drain())
	streams.Fill(result)
	g.Conclude(result, unix.WaitStatus(g.child.ProcessState.Sys().(syscall.WaitStatus)), "")
	r.report(ctx, result)
	if result.Status == cordon.StatusCanceled {
		return result, ctx.Err()
	}
	return result, nil
}

// live returns when the command and its process group are gone.
func (r *run) live(ctx context.Context, streams *streams) (*group, error) {
	watchdog, err := startWatchdog()
	if err != nil {
		return nil, err
	}
	defer watchdog.dismiss()
	args, env := launcher(r.cmd)
	child := r.host.sandboxed(context.WithoutCancel(ctx), r.profile.Args(args...))
	child.Dir, child.Env = r.cmd.Dir, env
	child.Stdin, child.Stdout, child.Stderr = streams.theirs[0], streams.theirs[1], streams.theirs[2]
	if err := child.Start(); err != nil {
		return nil, err
	}
	_, _ = fmt.Fprintln(watchdog.input, child.Process.Pid) // the run does not depend on it
	streams.start()
	g := r.follow(child, streams)
	return g, g.await(ctx)
}

func usage(state *os.ProcessState, wall time.Duration) cordon.Usage {
	used := cordon.Usage{WallMS: wall.Milliseconds(), CPUMS: (state.UserTime() + state.SystemTime()).Milliseconds()}
	used.MaxRSSBytes = state.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS != "darwin" { // which alone counts in bytes
		used.MaxRSSBytes <<= 10
	}
	return used
}

func (r *run) report(ctx context.Context, result *cordon.Result) {
	flushing, cancel := context.WithTimeout(ctx, r.limits.Grace)
	defer cancel()
	r.proxy.Finish(flushing, result)
	if r.log != nil && !r.log.finish() {
		r.missing = append(r.missing, cordon.GuaranteeDenials)
	}
	r.denials.Fill(result)
	result.Enforcement = cordon.Enforcement{Backend: "local", Tier: cordon.TierSeatbelt, Missing: r.missing}
}

func (r *run) Close() (err error) {
	r.closing.Do(func() {
		r.started = true
		if r.log != nil {
			r.log.dismiss()
		}
		if r.proxy != nil {
			r.proxy.Close()
		}
		if r.folders != nil {
			err = r.folders.Close()
		}
	})
	return err
}
