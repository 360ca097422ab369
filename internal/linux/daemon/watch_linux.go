package daemon

import (
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/sharedtemp"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// stir tells watch that a run has begun or ended, or has bound a socket.
func (d *daemon) stir() {
	select {
	case d.stirred <- struct{}{}:
	default:
	}
}

// watch looks for new servers and files, less and less often, and not at all while no run has processes.
func (d *daemon) watch() {
	const shortest, quiet, longest = 50 * time.Millisecond, 800 * time.Millisecond, 5 * time.Second
	var due <-chan time.Time
	var pause time.Duration
	for {
		select {
		case <-d.alive.Done():
			return
		case <-d.stirred:
			if pause != shortest {
				pause, due = shortest, time.After(shortest)
			}
			continue
		case <-due:
		}
		d.look()
		if pause == quiet {
			debug.FreeOSMemory()
		}
		pause, due = min(2*pause, longest), nil
		if pause <= quiet || d.running.count.Load() > 0 {
			due = time.After(pause)
		}
	}
}

func (d *daemon) look() {
	d.ports.forward()
	if d.temp != nil {
		d.temp.Export()
	}
}

// settle comes before a caller has its result, to which it adds what the sandbox has to say.
func (d *daemon) settle(result *cordon.Result) {
	d.look()
	d.stir()
	d.mu.Lock()
	notes := d.notes
	d.notes = nil
	d.mu.Unlock()
	if d.temp != nil {
		notes = append(notes, d.temp.Notes()...)
	}
	result.Hints = slices.Concat(result.Hints, notes, d.ports.notes())
}

// countBackground keeps busyFile up to date. A daemon that stops leaves it for the next.
func (d *daemon) countBackground(change int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.backgrounds += change
	if !d.sandbox.Resumable || d.alive.Err() != nil {
		return
	}
	busy := statedir.ResumableDir(d.state, d.sandbox.ID) + busyFile
	if d.backgrounds == 0 {
		_ = os.Remove(busy)
	} else {
		_ = os.WriteFile(busy, nil, 0o600) // without it, the next daemon says less
	}
}

// shareTemp leaves /tmp private if the host's is not a directory that the user can write.
func (d *daemon) shareTemp() {
	if d.shared.Namespaces == nil || paths.Canonical(access.TempDir) != access.TempDir {
		return
	}
	own, err := d.shared.Dir.TempIn(access.TempDir)
	if err != nil {
		return
	}
	since := startOf(d.sandbox.Owner)
	if since.IsZero() {
		since = d.sandbox.Started
	}
	d.temp = sharedtemp.New(access.TempDir, own, since)
}

// hostTempFor returns the places in the host's /tmp that a run may read.
// Without namespaces it has them all, so its policy hides some.
func (d *daemon) hostTempFor(request *buildRequest) []string {
	policy := &request.Policy
	if d.sandbox.ShareTemp && d.shared.Namespaces == nil {
		needed := []string{policy.Workspace, account.Of(policy.Host).Home(), d.shared.Dir.Temp()}
		for _, closed := range sharedtemp.Closed(access.TempDir) {
			if !slices.ContainsFunc(needed, func(path string) bool { return paths.Within(path, closed) }) {
				policy.Files.Hide = append(policy.Files.Hide, paths.QuoteGlob(closed))
			}
		}
	}
	if d.temp == nil {
		return nil
	}
	offered, exported := d.temp.Offer(slices.Concat(request.Command.Args, request.Command.Exports), request.Host.Env)
	// A command that removes its own file and looks again has missed nothing of the host's.
	for _, path := range exported {
		policy.Ignore = append(policy.Ignore, cordon.Noise{Op: cordon.OpRead, Target: paths.QuoteGlob(path)})
	}
	return offered
}
