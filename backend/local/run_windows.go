package local

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/denials"
	"github.com/cordon-run/cordon/internal/windows/winacl"
	"github.com/cordon-run/cordon/internal/windows/winproc"
)

type run struct {
	cmd     cordon.Command
	limits  cordon.Limits
	observe cordon.Observe
	missing []cordon.Guarantee
	rules   *access.Rules
	plan    winacl.Plan
	held    []*os.File
	streams *pipes
	process *winproc.Process
	// unstarted says why there is no process.
	unstarted error

	started bool
	// undo is done last to first, so the processes are gone before their entries.
	undo []func() error
}

func (r *run) Run(ctx context.Context) (*cordon.Result, error) {
	if r.started {
		return nil, errors.New("a prepared command runs only once")
	}
	r.started = true
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	result := &cordon.Result{
		Status:      cordon.StatusExited,
		Denials:     []cordon.Denial{},
		Changed:     []string{},
		Enforcement: cordon.Enforcement{Backend: "local", Tier: cordon.TierRestrictedToken, Missing: r.missing},
	}
	var err error
	r.streams.start()
	if r.unstarted != nil {
		result.ExitCode = 126
		if errors.Is(r.unstarted, winproc.ErrNotFound) {
			result.ExitCode = 127
		}
		fmt.Fprintf(r.streams.theirs[2], "cordon: %s: %v\n", r.cmd.Args[0], r.unstarted)
	} else {
		err = r.await(ctx, result)
	}
	planted, sweepErr := r.sweep(result)
	r.streams.finish(ctx, result, r.limits.Grace)
	err = errors.Join(err, sweepErr)
	if err != nil {
		return nil, err
	}
	if r.observe != cordon.ObserveOff {
		denials.Infer(result, r.rules, r.cmd.Dir, strings.TrimSuffix(filepath.Base(r.cmd.Args[0]), ".exe"), planted)
	}
	if result.Status == cordon.StatusCanceled {
		return result, ctx.Err()
	}
	return result, nil
}

// await returns when the command is gone. Windows cannot ask one to end, so only
// Ctrl+C, which the console has passed on itself, gets the grace.
func (r *run) await(ctx context.Context, result *cordon.Result) error {
	var exit winproc.Exit
	ended, began := make(chan error, 1), time.Now()
	go func() {
		var err error
		exit, err = r.process.Run()
		ended <- err
	}()
	var timeout, grace <-chan time.Time
	if r.limits.Timeout > 0 {
		timeout = time.After(r.limits.Timeout)
	}
	for signals := r.cmd.Signals; ; {
		select {
		case err := <-ended:
			result.ExitCode, result.Usage = exit.Code, exit.Usage
			result.Usage.WallMS = time.Since(began).Milliseconds()
			if exit.Limit != "" {
				result.Status, result.Limit, result.ExitCode = cordon.StatusLimitExceeded, exit.Limit, winproc.Killed
			}
			return err
		case _, open := <-signals:
			signals = nil
			if open {
				grace = time.After(r.limits.Grace)
			}
			continue
		case <-grace:
			result.Status, result.Signal, result.ExitCode = cordon.StatusSignaled, "SIGKILL", winproc.Killed
		case <-timeout:
			result.Status, result.ExitCode = cordon.StatusTimedOut, 124
		case <-ctx.Done():
			result.Status, result.ExitCode = cordon.StatusCanceled, winproc.Killed
		case <-r.streams.Overflow:
			result.ExitCode = winproc.Killed // finish names the limit
		}
		err := errors.Join(r.process.Kill(), <-ended)
		result.Usage = exit.Usage
		result.Usage.WallMS = time.Since(began).Milliseconds()
		return err
	}
}

// letGo lets the held paths be moved again.
func (r *run) letGo() (err error) {
	for _, file := range r.held {
		err = errors.Join(err, file.Close())
	}
	r.held = nil
	return err
}

// sweep sets aside the protected names that have come into being, and returns them.
func (r *run) sweep(result *cordon.Result) (planted []string, err error) {
	// A held directory that is empty can be turned into a junction, which then has to be moved.
	err = r.letGo()
	for _, node := range r.plan.Watched {
		path := node.Path
		// It is the link that was planted, and what lies behind it is not ours to move.
		if _, links, _ := new(paths.Resolver).Resolve(path); len(links) > 0 {
			path = links[0].Path
		}
		if !paths.Exists(path) {
			continue
		}
		aside := path + ".set-aside-" + strings.ToLower(rand.Text()[:8])
		if failure := os.Rename(path, aside); failure != nil {
			err = errors.Join(err, fmt.Errorf("the command made a protected name, which is still there: %w", failure))
			continue
		}
		planted = append(planted, node.Path)
		result.SetAside = append(result.SetAside, aside)
	}
	return planted, err
}

func (r *run) Close() (err error) {
	for _, step := range slices.Backward(r.undo) {
		err = errors.Join(err, step())
	}
	r.undo, r.started = nil, true
	return err
}
